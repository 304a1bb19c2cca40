"""Assignment on similarities that are standardised against the gallery's people. It needs no training."""

import copy
from typing import Any, NamedTuple, Self

from pydantic import NonNegativeFloat, PositiveFloat
from scipy.special import ndtri
from torch import Tensor, nn
from torch_geometric.utils import scatter

from grouprw.errors import InputError
from grouprw.models.descriptions import Descriptions
from grouprw.models.masks import FAR
from grouprw.models.matchers.assignment import best_assignment
from grouprw.models.matchers.explanation import Explanation, Weights
from grouprw.models.matchers.randomwalk.graphs import Graphs
from grouprw.models.matchers.shortlists import screen
from grouprw.models.matchers.views import SelectedViews, cosines
from grouprw.settings import Settings, Share

APART = 0.09
"""A gap in depth, as a share of the distance to the camera, at which someone starts to look like a passer-by."""
SURE = 2
"""In standard deviations: the similarity at which two people are as likely one as not."""
RIVALS = 5
"""A query person's rivals are so many of the gallery's people who resemble them most."""
FEW = 0.7
"""In standard deviations: about what the best of three strangers reaches. Up to there, `chance` adds nothing."""


class CohortSettings(Settings):
    level: float = -0.25
    """In standard deviations: the similarity from which a match earns anything."""
    chance: NonNegativeFloat = 0
    """How far the level rises with what the best of as many strangers as the two views' mean size would reach."""
    rivals: Share = 0
    """How far a person's level rises with their rivals' similarity beyond `SURE`, as for a common outfit."""
    ceiling: PositiveFloat = 4
    """The most that one match earns."""
    doubt: NonNegativeFloat = 0.5
    """Added to the two views' mean size, so that few people prove less than many."""
    apart: Share = 0.7
    """The share of their weight that someone loses who stands apart in depth."""


def standard_scores(queries: Descriptions, gallery: Descriptions, kept: Tensor) -> Tensor:
    """(N, N) for each query person: how unusually alike each gallery person is, in standard deviations.

    The cohort is the people of the views that `kept` (Q, G) marks for the person's query. Both sides are centred on its
    mean, and the similarities are then standardised by its own. Whom a person's companions resemble too is put down to
    the query's camera, and partly taken away. A row depends on no other query.
    """
    cohort = (kept[:, gallery.owners] & gallery.shown).float()
    cohort /= cohort.sum(1, keepdim=True).clamp(min=1)
    means = (cohort @ gallery.features.flatten(1)).unflatten(1, gallery.features.shape[1:])
    with_mean = cosines(means, gallery.features)
    squares = 1 - 2 * with_mean + (with_mean * cohort).sum(1, keepdim=True)
    own, shares = queries.owners, cohort[queries.owners]

    def centred(table: Tensor) -> Tensor:
        return table - (table * shares).sum(1, keepdim=True)

    def standardised(table: Tensor) -> Tensor:
        table = centred(table) * queries.shown[:, None]
        return table / (table.square() * shares).sum(1, keepdim=True).sqrt().clamp(min=1e-4)

    table = centred(cosines(queries.features, gallery.features) - with_mean[own])
    table = standardised(table / squares.clamp(min=1e-6).sqrt()[own])
    others = scatter(table, own, dim_size=len(queries))[own] - table
    table = standardised(table - others / (queries.sizes[own, None] + 1))
    return table.where(queries.shown[:, None] & gallery.shown, -SURE)


def rivalry(table: Tensor, cohort: Tensor) -> Tensor:
    """(N, 1) how far the mean of each row's best standard scores, among `cohort` (N, N), is beyond `SURE`."""
    best = table.where(cohort, -SURE).topk(min(RIVALS, table.shape[1])).values
    return (best.mean(1, keepdim=True) - SURE).clamp(min=0)


def weights_of(views: SelectedViews, apart: float) -> Tensor:
    """(B, n) from 1 - `apart` to 1: less for someone who is farther in depth from anyone than the closest two are."""
    graphs = Graphs(views.layout, views.mask)
    nearest = graphs.gaps[..., 0].masked_fill(~graphs.others, FAR).amin(2)
    return 1 - apart + apart * (-((nearest - nearest.amin(1, keepdim=True)) / APART).square()).exp()


class _Matching(NamedTuple):
    score: Tensor
    sure: Tensor
    """(B, n, m) from 0 to 1, and 0 for two people who are not matched."""
    weights: tuple[Tensor, Tensor]


class CohortMatcher(nn.Module):
    """The mean of what the matched people earn, which is comparable across cameras, encoders and sizes of group."""

    differentiable = False

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = CohortSettings(**settings)
        self.table: Tensor | None = None

    def fit_queries(self, queries: Descriptions, gallery: Descriptions, kept: Tensor) -> Self:
        fitted = copy.copy(self)
        fitted.table = standard_scores(queries, gallery, kept)
        if self.settings.rivals:
            fitted.table -= self.settings.rivals * rivalry(fitted.table, kept[:, gallery.owners][queries.owners])
        return fitted

    def screening_scores(self, queries: Descriptions, gallery: Descriptions) -> Tensor:
        return screen(self._table, queries, gallery)

    def pair_cost(self, n: int, m: int) -> int:
        return 4 * max(n, m) ** 2

    def forward(self, query: SelectedViews, gallery: SelectedViews) -> Tensor:
        return self._match(query, gallery).score

    def explain_pairs(self, query: SelectedViews, gallery: SelectedViews) -> list[Explanation]:
        _, sure, weights = self._match(query, gallery)
        sides = zip(*(side.cpu().numpy() for side in weights), strict=True)
        shown = (Weights(first, second, "weight of each person, from where they stand") for first, second in sides)
        return list(map(Explanation, sure.cpu().numpy(), shown, strict=True))

    @property
    def _table(self) -> Tensor:
        if self.table is None:
            raise InputError("CohortMatcher scores only through the copy of it that its fit_queries returns")
        return self.table

    def _match(self, query: SelectedViews, gallery: SelectedViews) -> _Matching:
        keys, similarity = self.settings, self._table[query.people[:, :, None], gallery.people[:, None]]
        weights = weights_of(query, keys.apart), weights_of(gallery, keys.apart)
        best_of_strangers = float(ndtri(1 - 1 / (1 + sum(similarity.shape[1:]) / 2)))
        level = keys.level + keys.chance * max(best_of_strangers - FEW, 0)
        gains = keys.ceiling * ((similarity - level).clamp(min=0) / keys.ceiling).tanh()
        gains = gains * (weights[0][:, :, None] * weights[1][:, None]).sqrt()
        matched = best_assignment(gains)
        size = (weights[0].sum(1) + weights[1].sum(1)) / 2 + keys.doubt
        sure = (2 * (similarity - SURE)).sigmoid() * (matched & (similarity > SURE / 4))
        return _Matching((gains * matched).sum((1, 2)) / size, sure, weights)
