"""Queries against a gallery: a cheap score for every pair, the walk and the attention for each shortlist."""

from collections.abc import Iterator

import torch
from torch import Tensor

from grouprw.randomwalk.graphs import Graphs
from grouprw.randomwalk.matcher import GroupMatcher, Verdict
from grouprw.retrieval.contract import Candidates, Descriptions, Explanation
from grouprw.retrieval.pairs import buckets, merge, one_to_one, screen, shortlist

LEAST_MATCH = 0.2
"""A less certain match is not reported."""


class WalkComparison:
    def __init__(self, matcher: GroupMatcher, queries: Descriptions, gallery: Descriptions, length: int) -> None:
        self.matcher, self.queries, self.gallery, self.length = matcher, queries, gallery, length

    @torch.no_grad()
    def scores(self, queries: Tensor) -> Tensor:
        block = self.queries.select(queries)
        similarity = self.matcher.similarity(block.features, self.gallery.features)
        cheap = screen(similarity, block, self.gallery)
        listed = shortlist(cheap, self.length)
        rows, columns = listed.nonzero().unbind(1)
        full = cheap.new_empty(len(rows))
        for pairs, ours, theirs in self._batches(queries[rows], columns):
            in_block = block.members(rows[pairs], ours.shape[1])
            full[pairs] = self._judge(ours, theirs, similarity[in_block[:, :, None], theirs[:, None]]).score
        return merge(cheap, listed, full)

    @torch.no_grad()
    def explain(self, queries: Tensor, gallery: Tensor) -> list[Explanation]:
        explanations: dict[int, Explanation] = {}
        for pairs, ours, theirs in self._batches(queries, gallery):
            similarity = self.matcher.similarity(self.queries.features[ours], self.gallery.features[theirs])
            verdict = self._judge(ours, theirs, similarity)
            explanations.update(
                zip(pairs.tolist(), _explanations(verdict, self.matcher.affinity(similarity)), strict=True)
            )
        return [explanations[pair] for pair in range(len(queries))]

    def _batches(self, queries: Tensor, gallery: Tensor) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Positions (B,) among the pairs, and of their people, (B, n) and (B, m)."""
        width = self.queries.features.shape[1] * self.matcher.embed.out_features

        def cost(n: int, m: int) -> int:
            return max(n, m) ** 3 + (n + m) * width

        for pairs, n, m in buckets(self.queries.sizes[queries], self.gallery.sizes[gallery], cost):
            yield pairs, self.queries.members(queries[pairs], n), self.gallery.members(gallery[pairs], m)

    def _judge(self, ours: Tensor, theirs: Tensor, similarity: Tensor) -> Verdict:
        return self.matcher(self._graphs(self.queries, ours), self._graphs(self.gallery, theirs), similarity)

    def _graphs(self, side: Descriptions, people: Tensor) -> Graphs:
        """Only these `people` (B, n) are embedded, so that memory does not grow with the gallery."""
        distinct, places = people.unique(return_inverse=True)
        parts = self.matcher.embed(side.features.index_select(0, distinct))
        return Graphs(parts[places], side.layout[people], people >= 0)


def _explanations(verdict: Verdict, affinity: Tensor) -> Iterator[Explanation]:
    # Two people who are merely left over get much of the plan, so they also have to look alike.
    sure = verdict.plan.clamp(max=1) * affinity.sigmoid()
    matches = sure * (one_to_one(verdict.plan) & (sure >= LEAST_MATCH))
    plain = [tensor.cpu().numpy() for tensor in (matches, *verdict.memberships)]
    if (selection := verdict.selection) is None:
        yield from map(Explanation, *plain)
        return
    weighed = selection.candidates.real, selection.candidates.members, selection.affinity, selection.odds
    candidates = (
        Candidates(members[real], affinity[real], odds[real])
        for real, members, affinity, odds in zip(*(tensor.cpu().numpy() for tensor in weighed), strict=True)
    )
    yield from map(Explanation, *plain, candidates)
