"""The score of a pair of views: inter-graph attention, the walk, and assignment or the readout."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grouprw.models.masks import FAR
from grouprw.models.matchers.explanation import Candidates, Explanation, Weights
from grouprw.models.matchers.randomwalk.attention import CueReadout, InterGraphAttention, Readout, SimilarityAttention
from grouprw.models.matchers.randomwalk.cues import PLACE_CUES, WALK_CUES, cues_of
from grouprw.models.matchers.randomwalk.graphs import Graphs
from grouprw.models.matchers.randomwalk.settings import RandomWalkSettings
from grouprw.models.matchers.randomwalk.transport import soft_assignment
from grouprw.models.matchers.randomwalk.unmatched import UnmatchedCost
from grouprw.models.matchers.randomwalk.walk import RESTART, Selection, WalkSelector, returns_across, walk_inside
from grouprw.models.matchers.shortlists import one_to_one
from grouprw.models.matchers.views import Views, each_person, similarities

LEAST_MATCH = 0.2
"""A less certain match is not reported."""
KNEE, DAMPING = 4, 0.7
"""Under `saturation`, this share of an affinity beyond so many log-odds is taken away."""
LARGE = 5
"""Under `saturation`, a pair of views of a greater mean size scores as one of this size would."""


class Matching(NamedTuple):
    score: Tensor
    """(B,) on the scale of log-odds."""
    affinity: Tensor
    """(B, n, m) log-odds that two people are one."""
    plan: Tensor
    """(B, n, m) how much of each person is assigned to each other."""
    memberships: tuple[Tensor, Tensor]
    """(B, n) and (B, m)"""
    costs: tuple[Tensor, Tensor] | None
    """(B, n) and (B, m), of leaving each person unmatched."""
    selection: Selection | None
    """Among the query's candidates."""


class RandomWalkMatcher(nn.Module):
    """Symmetric in the two views, and blind to the order of their people."""

    needs_training = True

    def __init__(self, feature_shape: tuple[int, int], **settings: Any) -> None:
        super().__init__()
        self.settings = keys = RandomWalkSettings(**settings)
        parts, width = feature_shape
        self.part_weights = nn.Parameter(torch.zeros(parts), requires_grad=keys.weigh_parts)
        self.affinity_scale = nn.Parameter(torch.tensor(16.0).log())
        self.affinity_level = nn.Parameter(torch.tensor(0.3))
        on_features = keys.attention == "features"
        selects, reads_out = keys.selection in ("soft", "paper"), on_features or not keys.assignment
        self.embed = nn.Linear(width, keys.width, bias=False) if selects or reads_out else None
        if self.embed:
            nn.init.orthogonal_(self.embed.weight, gain=width**0.5)
        self.selector = WalkSelector(keys.walk_steps, keys.selection == "soft") if selects else None
        self.context = nn.ModuleList(SimilarityAttention() for _ in range(keys.rounds * (not on_features)))
        self.rounds = nn.ModuleList(InterGraphAttention(keys.width) for _ in range(keys.rounds * on_features))
        self.readout = Readout(keys.width) if reads_out else None
        cues = PLACE_CUES + WALK_CUES * (keys.selection == "across")
        self.unmatched_cost = UnmatchedCost(cues) if keys.assignment else None
        self.cue_readout = CueReadout(cues) if self.context and keys.assignment else None
        if reads_out:
            self.readout_scale = nn.Parameter(torch.tensor(0.5 if keys.assignment else 10.0))
        self.bias = nn.Parameter(torch.tensor(0.0))
        self.pair_statistics: dict[str, Tensor] = {}

    def person_similarity(self, query: Tensor, gallery: Tensor) -> Tensor:
        """(..., n, m) a weighted mean of the cosines of the parts."""
        return (query * self.part_weights.softmax(0)[:, None]).flatten(-2) @ gallery.flatten(-2).mT

    def person_affinity(self, similarity: Tensor) -> Tensor:
        """Log-odds that two people are one."""
        affinity = self.affinity_scale.exp() * (similarity - self.affinity_level)
        return affinity - DAMPING * F.softplus(affinity - KNEE) if self.settings.saturation else affinity

    def pair_cost(self, n: int, m: int) -> int:
        if self.embed is None:
            return 4 * max(n, m) ** 2 + 32 * (n + m)
        return max(n, m) ** 3 + (n + m) * len(self.part_weights) * self.settings.width

    def forward(self, query: Views, gallery: Views) -> Tensor:
        matching = self._match(query, gallery)
        if self.training:
            kept = matching.memberships[0] if self.selector else matching.plan.sum(2)
            self.pair_statistics = {"walk/dropped": query.mask.sum(1) - kept.detach().sum(1)}
        return matching.score

    def explain_pairs(self, query: Views, gallery: Views) -> list[Explanation]:
        _, affinity, plan, shares, costs, selection = self._match(query, gallery)
        # Two people who are merely left over get much of the plan, so they also have to look alike.
        sure = plan.clamp(max=1) * affinity.sigmoid()
        matches = (sure * (one_to_one(plan) & (sure >= LEAST_MATCH))).cpu().numpy()
        meaning = "probability that each person belongs"
        if costs and not selection:
            shares = costs[0] / costs[0].amax(1, keepdim=True), costs[1] / costs[1].amax(1, keepdim=True)
            meaning = "cost of leaving each person out, over the view's highest"
        sides = zip(*(side.cpu().numpy() for side in shares), strict=True)
        weights = [Weights(first, second, meaning) for first, second in sides]
        if selection is None:
            return list(map(Explanation, matches, weights, strict=True))
        weighed = selection.candidates.real, selection.candidates.members, selection.affinity, selection.probability
        candidates = (
            Candidates(*(column[real] for column in columns))
            for real, *columns in zip(*(tensor.cpu().numpy() for tensor in weighed), strict=True)
        )
        return list(map(Explanation, matches, weights, candidates, strict=True))

    def _match(self, query: Views, gallery: Views) -> Matching:
        graphs = [Graphs(side.layout, side.mask) for side in (query, gallery)]
        parts = [each_person(side, self.embed) for side in (query, gallery)] if self.embed else []
        similarity = similarities(query, gallery, self.person_similarity)
        for attend in self.context:
            similarity = attend(similarity, query.mask, gallery.mask)
        affinity = self.person_affinity(similarity).masked_fill(~(query.mask[:, :, None] & gallery.mask[:, None]), -FAR)
        masks, best = (query.mask, gallery.mask), (affinity.amax(2), affinity.amax(1))
        selection, memberships = None, (query.mask.float(), gallery.mask.float())
        if self.selector:
            selection, other = map(self.selector, graphs, parts, map(torch.sigmoid, best), strict=True)
            memberships = selection.membership, other.membership
        returns = returns_across(affinity) if self.settings.selection == "across" else None
        if returns and self.unmatched_cost is None:  # the walk then has only the readout to act on
            memberships = returns[0].clamp(min=RESTART) * query.mask, returns[1].clamp(min=RESTART) * gallery.mask
        biases = [torch.where(share > 0, share.clamp(min=1e-9).log(), -FAR) for share in memberships]
        score = self._read_out(parts, biases, affinity) + self.bias

        if self.unmatched_cost is None:
            plan, _ = soft_assignment(affinity + biases[0][:, :, None] + biases[1][:, None])
            return Matching(score, affinity, plan, memberships, None, selection)
        walked = list(map(walk_inside, graphs, returns, strict=True)) if returns else [None, None]
        cues = list(map(cues_of, graphs, memberships, walked, strict=True))
        costs, bonuses = zip(*map(self.unmatched_cost, cues, memberships, masks, strict=True), strict=True)
        plan, value = soft_assignment(affinity + (costs[0] + bonuses[0])[:, :, None] + (costs[1] + bonuses[1])[:, None])
        score = score + value - costs[0].sum(1) - costs[1].sum(1)
        if self.cue_readout:
            pooled = map(self.cue_readout.pooled, cues, best, returns or memberships, masks, strict=True)
            score = score + self.cue_readout(*pooled)
        if self.settings.saturation:
            score = score * (2 * LARGE / (query.mask.sum(1) + gallery.mask.sum(1))).clamp(max=1)
        return Matching(score, affinity, plan, memberships, costs, selection)

    def _read_out(self, parts: list[Tensor], biases: list[Tensor], affinity: Tensor) -> Tensor | float:
        """(B,) the paper's score: attention on the two views' `parts`, and the cosine of their readouts."""
        if self.readout is None:
            return 0
        for attend in self.rounds:
            parts = attend(*parts, *biases, affinity)
        return self.readout_scale * (F.cosine_similarity(*map(self.readout, parts, biases, strict=True)) - 0.5)
