"""The score of a pair of views: selection by the walk, inter-graph attention, readout and assignment."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grouprw.models.masks import FAR
from grouprw.models.matchers.explanation import Candidates, Explanation, Weights
from grouprw.models.matchers.randomwalk.attention import InterGraphAttention, Readout
from grouprw.models.matchers.randomwalk.graphs import Graphs
from grouprw.models.matchers.randomwalk.settings import RandomWalkSettings
from grouprw.models.matchers.randomwalk.transport import soft_assignment
from grouprw.models.matchers.randomwalk.unmatched import UnmatchedCost
from grouprw.models.matchers.randomwalk.walk import Selection, WalkSelector
from grouprw.models.matchers.shortlists import one_to_one
from grouprw.models.matchers.views import Views, each_person, similarities

LEAST_MATCH = 0.2
"""A less certain match is not reported."""


class Matching(NamedTuple):
    score: Tensor
    """(B,) on the scale of log-odds."""
    affinity: Tensor
    """(B, n, m) log-odds that two people are one."""
    plan: Tensor
    """(B, n, m) how much of each person is assigned to each other."""
    memberships: tuple[Tensor, Tensor]
    """(B, n) and (B, m)"""
    selection: Selection | None
    """Among the query's candidates."""


class RandomWalkMatcher(nn.Module):
    """Symmetric in the two views, and blind to the order of their people."""

    needs_training = True

    def __init__(self, feature_shape: tuple[int, int], **settings: Any) -> None:
        super().__init__()
        self.settings = keys = RandomWalkSettings(**settings)
        parts, width = feature_shape
        self.part_weights = nn.Parameter(torch.zeros(parts))
        self.affinity_scale = nn.Parameter(torch.tensor(16.0).log())
        self.affinity_level = nn.Parameter(torch.tensor(0.3))
        self.embed = nn.Linear(width, keys.width, bias=False)
        nn.init.orthogonal_(self.embed.weight, gain=width**0.5)
        self.selector = None if keys.selection == "none" else WalkSelector(keys.walk_steps, keys.selection == "soft")
        self.rounds = nn.ModuleList(InterGraphAttention(keys.width) for _ in range(keys.rounds))
        self.readout = Readout(keys.width)
        self.unmatched_cost = UnmatchedCost() if keys.assignment else None
        self.readout_scale = nn.Parameter(torch.tensor(0.5 if keys.assignment else 10.0))
        self.bias = nn.Parameter(torch.tensor(0.0))
        self.pair_statistics: dict[str, Tensor] = {}

    def person_similarity(self, query: Tensor, gallery: Tensor) -> Tensor:
        """(..., n, m) a weighted mean of the cosines of the parts."""
        return (query * self.part_weights.softmax(0)[:, None]).flatten(-2) @ gallery.flatten(-2).mT

    def person_affinity(self, similarity: Tensor) -> Tensor:
        """Log-odds that two people are one."""
        return self.affinity_scale.exp() * (similarity - self.affinity_level)

    def pair_cost(self, n: int, m: int) -> int:
        return max(n, m) ** 3 + (n + m) * len(self.part_weights) * self.settings.width

    def forward(self, query: Views, gallery: Views) -> Tensor:
        matching = self._match(query, gallery)
        if self.training:
            self.pair_statistics = {"walk/dropped": query.mask.sum(1) - matching.memberships[0].detach().sum(1)}
        return matching.score

    def explain_pairs(self, query: Views, gallery: Views) -> list[Explanation]:
        _, affinity, plan, memberships, selection = self._match(query, gallery)
        # Two people who are merely left over get much of the plan, so they also have to look alike.
        sure = plan.clamp(max=1) * affinity.sigmoid()
        matches = (sure * (one_to_one(plan) & (sure >= LEAST_MATCH))).cpu().numpy()
        sides = zip(*(side.cpu().numpy() for side in memberships), strict=True)
        weights = [Weights(first, second, "probability that each person belongs") for first, second in sides]
        if selection is None:
            return list(map(Explanation, matches, weights))
        weighed = selection.candidates.real, selection.candidates.members, selection.affinity, selection.probability
        candidates = (
            Candidates(*(column[real] for column in columns))
            for real, *columns in zip(*(tensor.cpu().numpy() for tensor in weighed), strict=True)
        )
        return list(map(Explanation, matches, weights, candidates))

    def _match(self, query: Views, gallery: Views) -> Matching:
        graphs = [Graphs(each_person(side, self.embed), side.layout, side.mask) for side in (query, gallery)]
        affinity = self.person_affinity(similarities(query, gallery, self.person_similarity))
        affinity = affinity.masked_fill(~(query.mask[:, :, None] & gallery.mask[:, None]), -FAR)
        selection, memberships = None, (query.mask.float(), gallery.mask.float())
        if self.selector:
            selection = self.selector(graphs[0], affinity.amax(2).sigmoid())
            memberships = selection.membership, self.selector(graphs[1], affinity.amax(1).sigmoid()).membership
        biases = [torch.where(share > 0, share.clamp(min=1e-9).log(), -FAR) for share in memberships]

        parts = graphs[0].parts, graphs[1].parts
        for attend in self.rounds:
            parts = attend(*parts, *biases, affinity)
        agreement = F.cosine_similarity(self.readout(parts[0], biases[0]), self.readout(parts[1], biases[1]))
        score = self.readout_scale * (agreement - 0.5) + self.bias

        if self.unmatched_cost is None:
            plan, _ = soft_assignment(affinity + biases[0][:, :, None] + biases[1][:, None])
            return Matching(score, affinity, plan, memberships, selection)
        (query_cost, query_bonus), (gallery_cost, gallery_bonus) = map(self.unmatched_cost, graphs, memberships)
        gain = affinity + (query_cost + query_bonus)[:, :, None] + (gallery_cost + gallery_bonus)[:, None]
        plan, value = soft_assignment(gain)
        return Matching(score + value - query_cost.sum(1) - gallery_cost.sum(1), affinity, plan, memberships, selection)
