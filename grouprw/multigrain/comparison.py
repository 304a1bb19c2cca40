"""Queries against a gallery: matching and importance in turn (algorithm 1), on each view's shortlist."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from grouprw.hardware import gather, my_share
from grouprw.multigrain.hypergraphs import Side
from grouprw.multigrain.importance import Distances, combine, cosines, distance_of, purity, saliency
from grouprw.multigrain.matching import Matching, match
from grouprw.multigrain.orders import triangles_matched
from grouprw.multigrain.settings import MultiGrainSettings
from grouprw.progress import progress
from grouprw.retrieval.contract import Descriptions, Explanation
from grouprw.retrieval.pairs import buckets, merge, screen, shortlist

CONVERGED = 1e-3
"""The iteration ends once no importance moves by more."""


class Problems(NamedTuple):
    """B pairs of views of one size."""

    queries: Tensor
    gallery: Tensor
    cosine: Tensor
    """(B, n, m)"""


def _cost(n: int, m: int) -> int:
    return (n * m) ** 2 + (triangles_matched(n, m) + 4) * m**3 + 4 * n**3 + 18 * (n * n + m * m)


def _reweigh(side: Side, people: Tensor, partners: Tensor, distances: Tensor, among: Distances) -> float:
    """Set one side's importance from its matching sets, and return the most that anyone's moved."""
    if not len(people):
        return 0
    scores = saliency(people, distances, len(side.importance)), purity(people, partners, side.described, among)
    before = side.importance
    side.reweigh(combine(torch.stack([*scores, side.stability], 1), side.described.owners))
    return float((side.importance - before).abs().max())


class GrainComparison:
    def __init__(self, settings: MultiGrainSettings, queries: Descriptions, gallery: Descriptions) -> None:
        self.settings, self.queries, self.gallery = settings, queries, gallery
        self.sides = Side(queries), Side(gallery)
        mine = queries.sizes.new_tensor(my_share(range(len(queries))))
        self.blocks = list(queries.blocks(mine, gallery)) if len(mine) else []
        self.cheap, self.mean, self.deviation = self._screen()
        if settings.importance and settings.granularity != "global":
            self._learn_importance()

    def _screen(self) -> tuple[Tensor, float, float]:
        """(Q, G) cheap scores, and the mean and standard deviation of all cosines, which scale the kernel."""
        device, shares = self.queries.features.device, []
        for rows in self.blocks:
            block = self.queries.select(rows)
            cosine = cosines(block.features, self.gallery.features)
            moments = torch.stack([cosine.sum(dtype=torch.float64), cosine.double().square_().sum()])
            shares.append((screen(cosine, block, self.gallery).cpu(), moments.cpu()))
        cheap, sums = zip(*gather(shares), strict=True)
        mean, square = (torch.stack(sums).sum(0) / len(self.queries.features) / len(self.gallery.features)).tolist()
        return torch.cat(cheap).to(device), mean, max(square - mean**2, 1e-8) ** 0.5

    def _learn_importance(self) -> None:
        length = self.settings.shortlist
        lists = shortlist(self.cheap, length), shortlist(self.cheap.T, length).T
        listed = lists[0] | lists[1]
        problems = [each for rows in self.blocks for _, each in self._problems(rows, listed[rows])]
        among = Distances(self.gallery.features), Distances(self.queries.features)
        for _ in progress(range(self.settings.iterations - 1), "Importance"):
            found = gather([self._matched_people(each) for each in problems])
            if not found:
                return
            ours, theirs, distances = (torch.cat(column).to(self.cheap.device) for column in zip(*found, strict=True))
            # A view learns from its own shortlist alone, which bounds its matching sets however many others list it.
            mine, yours = (each[self.queries.owners[ours], self.gallery.owners[theirs]] for each in lists)
            changes = (
                _reweigh(self.sides[0], ours[mine], theirs[mine], distances[mine], among[0]),
                _reweigh(self.sides[1], theirs[yours], ours[yours], distances[yours], among[1]),
            )
            if max(changes) < CONVERGED:
                return

    def _matched_people(self, problems: Problems) -> tuple[Tensor, Tensor, Tensor]:
        """The elements of equation 4's matching sets: a query's person, a gallery's person, and their distance."""
        pair, i, j = self._match(problems).assigned.nonzero().unbind(1)
        ours, theirs = self.queries.starts[problems.queries[pair]] + i, self.gallery.starts[problems.gallery[pair]] + j
        return ours.cpu(), theirs.cpu(), distance_of(problems.cosine[pair, i, j]).cpu()

    def _problems(self, queries: Tensor, listed: Tensor) -> Iterator[tuple[Tensor, Problems]]:
        """The pairs that `listed` (Q, G) marks for these queries, with their positions among its marks."""
        block, (rows, columns) = self.queries.select(queries), listed.nonzero().unbind(1)
        cosine = cosines(block.features, self.gallery.features)
        for pairs, n, m in buckets(block.sizes[rows], self.gallery.sizes[columns], _cost):
            ours, theirs = block.members(rows[pairs], n), self.gallery.members(columns[pairs], m)
            yield pairs, Problems(queries[rows[pairs]], columns[pairs], cosine[ours[:, :, None], theirs[:, None]])

    def _similarity(self, cosine: Tensor) -> Tensor:
        return ((cosine - self.mean) / self.deviation - self.settings.level).sigmoid()

    def _match(self, problems: Problems) -> Matching:
        _, n, m = problems.cosine.shape
        graphs = self.sides[0].graphs(problems.queries, n), self.sides[1].graphs(problems.gallery, m)
        return match(self._similarity(problems.cosine), *graphs, self.settings)

    def scores(self, queries: Tensor) -> Tensor:
        listed = shortlist(cheap := self.cheap[queries], self.settings.shortlist)
        full = cheap.new_empty(int(listed.sum()))
        for pairs, problems in self._problems(queries, listed):
            full[pairs] = self._match(problems).score
        return merge(cheap, listed, full)

    def explain(self, queries: Tensor, gallery: Tensor) -> list[Explanation]:
        explanations: dict[int, Explanation] = {}
        width = self.queries.features[0].numel()
        sizes = self.queries.sizes[queries], self.gallery.sizes[gallery]
        for pairs, n, m in buckets(*sizes, lambda n, m: _cost(n, m) + (n + m) * width):
            ours, theirs = self.queries.members(queries[pairs], n), self.gallery.members(gallery[pairs], m)
            cosine = cosines(self.queries.features[ours], self.gallery.features[theirs])
            matches = self._match(Problems(queries[pairs], gallery[pairs], cosine)).kept * self._similarity(cosine)
            weights = [side.importance[people] for side, people in zip(self.sides, (ours, theirs), strict=True)]
            plain = [tensor.cpu().numpy() for tensor in (matches, *(w / w.amax(1, keepdim=True) for w in weights))]
            explanations.update(zip(pairs.tolist(), map(Explanation, *plain), strict=True))
        return [explanations[pair] for pair in range(len(queries))]
