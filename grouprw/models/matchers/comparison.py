"""Queries against a gallery under any matcher: a cheap score for every pair, and the matcher for each shortlist."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor, nn

from grouprw.errors import InputError
from grouprw.hardware import my_share
from grouprw.models.descriptions import Descriptions
from grouprw.models.masks import FAR
from grouprw.models.matchers.assignment import SCALE
from grouprw.models.matchers.explanation import Explanation
from grouprw.models.matchers.shortlists import buckets, merge, screen, shortlist
from grouprw.models.matchers.vectors import VectorMatcher
from grouprw.models.matchers.views import SelectedViews, measure_of, pair_scores

type Pairs = tuple[Tensor, SelectedViews, SelectedViews]
"""Places (B,) among the pairs that were asked for, and their two sides, which need no padding."""


class Comparison:
    def __init__(self, matcher: nn.Module, queries: Descriptions, gallery: Descriptions, length: int) -> None:
        """Each query's best `length` views by the cheap score get the matcher's."""
        self.matcher, self.queries, self.gallery, self.length = matcher, queries, gallery, length
        self.measure, self._unfitted = measure_of(matcher), hasattr(matcher, "fit_queries")
        self._memories: tuple[dict[int, Tensor], dict[int, Tensor]] = {}, {}

    def my_blocks(self) -> list[Tensor]:
        """This process's share of the queries, in blocks that can be scored at once."""
        rows = self.queries.sizes.new_tensor(my_share(range(len(self.queries))))
        return list(self.queries.blocks(rows, self.gallery)) if len(rows) else []

    @torch.no_grad()
    def narrowed(self, rows: Tensor, kept: Tensor | None = None) -> Comparison:
        """That of the queries at `rows` (Q,) alone, with the matcher fitted to the views `kept` (Q, G) for each."""
        queries, matcher = self.queries.select(rows), self.matcher
        if self._unfitted:
            kept = rows.new_ones(len(rows), len(self.gallery), dtype=torch.bool) if kept is None else kept
            matcher = matcher.fit_queries(queries, self.gallery, kept)  # type: ignore[operator]
        narrowed = Comparison(matcher, queries, self.gallery, self.length)
        narrowed._unfitted = False
        return narrowed

    @torch.no_grad()
    def scores(self, rows: Tensor, kept: Tensor | None = None) -> Tensor:
        """(Q, G) for the queries at these positions (Q,). Higher is better, and a view not `kept` (Q, G) gets -inf."""
        if self._unfitted:
            return self.narrowed(rows, kept).scores(torch.arange(len(rows), device=rows.device), kept)
        scores = self._shortlisted(rows, kept) if self._vectors is None else self._vectors[0][rows] @ self._vectors[1].T
        if not scores.isfinite().all():
            raise InputError(f"model.matcher: {type(self.matcher).__name__} gave a score that is not finite")
        return scores if kept is None else scores.where(kept, -torch.inf)

    @cached_property
    def _vectors(self) -> tuple[Tensor, Tensor] | None:
        """Of the queries and of the gallery, if their products are the matcher's scores."""
        if not isinstance(self.matcher, VectorMatcher):
            return None
        return SCALE * self.matcher.vectors_of(self.queries), self.matcher.vectors_of(self.gallery)

    def _shortlisted(self, rows: Tensor, kept: Tensor | None) -> Tensor:
        block = self.queries.select(rows)
        if own_screen := getattr(self.matcher, "screening_scores", None):
            table, cheap = None, own_screen(block, self.gallery).float()
        else:
            cheap = screen(table := self.measure(block.features, self.gallery.features), block, self.gallery)
        listed = (
            shortlist(cheap, self.length) if kept is None else shortlist(cheap.where(kept, -FAR), self.length) & kept
        )
        full = cheap.new_empty(int(listed.sum()))
        for places, query, gallery in self.listed_pairs(rows, listed, table):
            full[places] = pair_scores(self.matcher, query, gallery)
        return merge(cheap, listed, full)

    @torch.no_grad()
    def scores_of(self, rows: Tensor, columns: Tensor) -> Tensor:
        """(B,) the matcher's own score of each pair of positions, (B,) and (B,)."""
        scores = self.gallery.layout.new_empty(len(rows))
        for places, query, gallery in self._pairs(rows, columns, copying=False):
            scores[places] = pair_scores(self.matcher, query, gallery)
        return scores

    @property
    def explains(self) -> bool:
        """Whether the matcher can say who is who."""
        return hasattr(self.matcher, "explain_pairs") and not getattr(self.matcher, "whole_view", False)

    @torch.no_grad()
    def explain(self, rows: Tensor, columns: Tensor) -> list[Explanation]:
        """One explanation for each pair of positions, (B,) and (B,), if the matcher `explains`."""
        if self._unfitted and len(rows):
            blocks = list(self.queries.blocks(rows, self.gallery))
            pieces = zip(blocks, columns.split([len(block) for block in blocks]), strict=True)
            own = torch.arange(len(rows), device=rows.device)
            return [why for block, some in pieces for why in self.narrowed(block).explain(own[: len(block)], some)]
        explanations: dict[int, Explanation] = {}
        for places, query, gallery in self._pairs(rows, columns, copying=True):
            found = self.matcher.explain_pairs(query, gallery)  # type: ignore[operator]
            plain = map(Explanation, found.float().cpu().numpy()) if isinstance(found, Tensor) else found
            explanations.update(zip(places.tolist(), plain, strict=True))
        return [explanations[place] for place in range(len(rows))]

    def listed_pairs(self, rows: Tensor, listed: Tensor, table: Tensor | None) -> Iterator[Pairs]:
        """The pairs that `listed` (Q, G) marks for these queries. `table` holds all their people's similarities."""
        in_block, columns = listed.nonzero().unbind(1)
        sizes = self.queries.sizes[rows]
        shift = sizes.cumsum(0) - sizes - self.queries.starts[rows]
        for places, query, gallery in self._pairs(rows[in_block], columns, copying=table is None):
            if table is not None:
                people = query.people + shift[in_block[places], None]
                query.known[gallery, self.measure] = table[people[:, :, None], gallery.people[:, None]]
            yield places, query, gallery

    def _pairs(self, rows: Tensor, columns: Tensor, copying: bool) -> Iterator[Pairs]:
        """A matcher without a `pair_cost` is taken to copy its people's features."""
        own_cost, width = getattr(self.matcher, "pair_cost", None), self.queries.features[0].numel()

        def cost(n: int, m: int) -> int:
            return (own_cost(n, m) if own_cost else n * m) + (n + m) * width * (copying or not own_cost)

        for places, n, m in buckets(self.queries.sizes[rows], self.gallery.sizes[columns], cost):
            sides = (self.queries, rows[places], n), (self.gallery, columns[places], m)
            query, gallery = (SelectedViews(side, views, side.members(views, size)) for side, views, size in sides)
            query.memory, gallery.memory = self._memories
            yield places, query, gallery


@torch.no_grad()
def compare(matcher: nn.Module, queries: Descriptions, gallery: Descriptions, length: int) -> Comparison:
    """Every process calls this together, with the same descriptions."""
    adapted = matcher.fit_gallery(gallery, queries) if hasattr(matcher, "fit_gallery") else None  # type: ignore[operator]
    return Comparison(matcher if adapted is None else adapted, queries, gallery, length)


def looks_at_others(matcher: nn.Module) -> bool:
    """Whether the score of a pair depends on more than its two views."""
    return hasattr(matcher, "fit_gallery") or hasattr(matcher, "fit_queries")
