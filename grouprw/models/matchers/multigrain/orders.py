"""The affinity of each order, H times the acceptance tensor (equations 16 to 18), and its contractions.

The paper writes all orders as one tensor of rank 3 over the n m candidate matches, and a step of the walk contracts it
with x twice. Each class holds only the distinct entries of its order. Assignments are (B, n, m).
"""

import math
from typing import Protocol

import torch
from torch import Tensor

from grouprw.models.matchers.multigrain.hypergraphs import Hypergraphs, distinct
from grouprw.models.matchers.multigrain.settings import MultiGrainSettings

TRIANGLE_ENTRIES = 2**24
"""For one pair of views. Past about 22 people a side, only the query's most compact triangles are matched."""


class Order(Protocol):
    def step(self, x: Tensor) -> Tensor:
        """The tensor contracted with `x` twice (equation 23)."""

    def mean(self, matched: Tensor) -> Tensor:
        """(B,) g of equation 26: the mean affinity of the subgroups that `matched` keeps whole, or 0."""


def acceptance(query: Tensor, gallery: Tensor, alpha: float) -> Tensor:
    """Equation 16."""
    return (query - gallery).abs_().add_(alpha).reciprocal_().mul_(query).mul_(gallery)


def _total(values: Tensor) -> Tensor:
    return values.sum((1, 2))


class People:
    def __init__(self, affinity: Tensor) -> None:
        self.affinity = affinity

    def step(self, x: Tensor) -> Tensor:
        return self.affinity * x * x

    def mean(self, matched: Tensor) -> Tensor:
        return _total(self.affinity * matched) / _total(matched).clamp(min=1)


class Pairs:
    def __init__(self, affinity: Tensor) -> None:
        """`affinity` is (B, n m, n m), symmetric, and 0 for two matches that share a person."""
        self.affinity = affinity

    def step(self, x: Tensor) -> Tensor:
        """Candidates p and q fill every entry (p, q, r). In (p, p, q), p would vote for itself and never be revised."""
        flat = x.flatten(1)[:, None]
        return (flat @ self.affinity).mul_(flat.sum(2, keepdim=True)).view(x.shape)

    def mean(self, matched: Tensor) -> Tensor:
        flat, count = matched.flatten(1)[:, None], _total(matched)
        return _total(flat @ self.affinity * flat) / (count * (count - 1)).clamp(min=1)


class Triangles:
    def __init__(self, affinity: Tensor, triples: Tensor) -> None:
        """`affinity` (B, T, m, m, m) of the query's `triples` (B, T, 3) with each ordered triple of the other view."""
        self.affinity = affinity.flatten(0, 1)
        self.corners = triples.flatten(1)[..., None].expand(-1, -1, affinity.shape[-1])

    def _at_corners(self, x: Tensor) -> tuple[Tensor, ...]:
        return x.gather(1, self.corners).view(-1, 3, 1, x.shape[2]).unbind(1)

    def step(self, x: Tensor) -> Tensor:
        (first, second, third), m = self._at_corners(x), x.shape[2]
        without_first = (first @ self.affinity.flatten(2)).view(-1, m, m)
        without_third = (third @ self.affinity.flatten(1, 2).mT).view(-1, m, m)
        sums = torch.cat([second @ without_third.mT, third @ without_first.mT, second @ without_first], 1)
        return 2 * x.new_zeros(x.shape).scatter_add_(1, self.corners, sums.view(len(x), -1, m))

    def mean(self, matched: Tensor) -> Tensor:
        whole = torch.cat(self._at_corners(matched), 1).sum(2).prod(1).view(len(matched), -1).sum(1)
        return _total(self.step(matched) * matched) / (6 * whole).clamp(min=1)


def triangles_matched(n: int, m: int) -> int:
    return min(math.comb(n, 3), TRIANGLE_ENTRIES // m**3) if m > 2 else 0


def build_orders(
    similarity: Tensor, query: Hypergraphs, gallery: Hypergraphs, settings: MultiGrainSettings
) -> list[Order]:
    """The orders that the settings ask for and both views are large enough to have. `similarity` is (B, n, m)."""
    (pairs, n, m), alpha, shape = similarity.shape, settings.alpha, settings.geometry
    orders: list[Order] = [People(similarity * acceptance(query.people[:, :, None], gallery.people[:, None], alpha))]
    if settings.granularity in ("global", "finer") or min(n, m) < 2:
        return orders

    # (B, n, n, m, m): an edge is as similar as its two people and its attributes, read in both directions.
    edges = (query.edges.flatten(1, 2) @ gallery.edges.flatten(1, 2).mT).view(pairs, n, n, m, m)
    edges.mul_(shape / 2).add_(similarity[:, :, None, :, None], alpha=(1 - shape) / 2)
    edges = edges + edges.permute(0, 2, 1, 4, 3)
    query_pairs, gallery_pairs = (g.pairs * distinct(g.pairs.shape[1], 2, edges.device) for g in (query, gallery))
    weighted = acceptance(query_pairs[..., None, None], gallery_pairs[:, None, None], alpha).mul_(edges)
    orders.append(Pairs(weighted.transpose(2, 3).reshape(pairs, n * m, n * m)))
    if settings.granularity == "middle" or not (count := triangles_matched(n, m)):
        return orders

    # (B, T, m, m, m): a triangle is as similar as its three edges and its sines, 1 - |difference|^2 / 3.
    triples, pair = query.triples[:, :count], torch.arange(pairs, device=edges.device)[:, None]
    i, j, k = triples.unbind(2)
    query_sines, gallery_sines = query.sines[pair, i, j, k], gallery.sines.flatten(1, 3)
    left = torch.cat(
        [2 * query_sines, 3 - query_sines.square().sum(2, True), -torch.ones_like(query_sines[..., :1])], 2
    )
    right = torch.cat([gallery_sines, torch.ones_like(gallery_sines[..., :1]), gallery_sines.square().sum(2, True)], 2)
    triangles = (shape / 3 * left @ right.mT).view(pairs, count, m, m, m)
    for side in (edges[pair, i, j][..., None], edges[pair, i, k][:, :, :, None], edges[pair, j, k][:, :, None]):
        triangles.add_(side, alpha=(1 - shape) / 3)
    gallery_triangles = (gallery.triangles * distinct(m, 3, edges.device))[:, None]
    triangles *= acceptance(query.triangles[pair, i, j, k][..., None, None, None], gallery_triangles, alpha)
    return [*orders, Triangles(triangles, triples)]
