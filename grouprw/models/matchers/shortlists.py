"""Which pairs of views a matcher scores in full, and how they are batched."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from grouprw.models.descriptions import Descriptions

BUDGETS = {"cpu": 2**22, "cuda": 2**27}
"""Numbers in the main tensors of one batch of pairs."""


def screen(similarity: Tensor, queries: Descriptions, gallery: Descriptions) -> Tensor:
    """(Q, G) cheap scores from `similarity` (N, N): the mean, over both views' people, of each one's best match."""
    by_query_person = scatter(similarity, gallery.owners, dim=1, dim_size=len(gallery), reduce="max")
    by_gallery_person = scatter(similarity, queries.owners, dim=0, dim_size=len(queries), reduce="max")
    total = scatter(by_query_person, queries.owners, dim=0, dim_size=len(queries))
    total += scatter(by_gallery_person, gallery.owners, dim=1, dim_size=len(gallery))
    return total / (queries.sizes[:, None] + gallery.sizes)


def shortlist(cheap: Tensor, length: int) -> Tensor:
    """(Q, G) booleans: each row's best `length`. Views that tie across the cut all stay out, whatever their order."""
    if length >= cheap.shape[1]:
        return torch.ones_like(cheap, dtype=torch.bool)
    return cheap > cheap.topk(length + 1).values[:, -1:]


def merge(cheap: Tensor, listed: Tensor, full: Tensor) -> Tensor:
    """(Q, G): `full` (B,) where `listed`, and elsewhere the cheap scores, moved below the row's shortlist."""
    scores = torch.full_like(cheap, torch.inf).masked_scatter(listed, full)
    floor = scores.amin(1, keepdim=True).nan_to_num(posinf=0) - 1
    return scores.where(listed, cheap - cheap.amax(1, keepdim=True) + floor)


def buckets(
    query_sizes: Tensor, gallery_sizes: Tensor, cost: Callable[[int, int], int]
) -> Iterator[tuple[Tensor, int, int]]:
    """Positions among B pairs that all have n and m people, few enough that their `cost(n, m)` fits the budget."""
    if not len(query_sizes):
        return
    budget = BUDGETS.get(query_sizes.device.type, BUDGETS["cpu"])
    base = int(gallery_sizes.max()) + 1
    keys, order = (query_sizes * base + gallery_sizes).sort(stable=True)
    kinds, counts = keys.unique_consecutive(return_counts=True)
    for kind, positions in zip(kinds.tolist(), order.split(counts.tolist()), strict=True):
        n, m = divmod(kind, base)
        for chunk in positions.split(max(budget // cost(n, m), 1)):
            yield chunk, n, m


def one_to_one(strength: Tensor) -> Tensor:
    """(B, n, m) booleans: the greedy matching of `strength` (B, n, m), strongest first."""
    left, matched = strength.clone(), torch.zeros_like(strength, dtype=torch.bool)
    pair, (n, m) = torch.arange(len(left), device=left.device), left.shape[1:]
    for _ in range(min(n, m)):
        best = left.flatten(1).argmax(1)
        row, column = best // m, best % m
        matched[pair, row, column] = True
        left[pair, row] = -torch.inf
        left[pair, :, column] = -torch.inf
    return matched
