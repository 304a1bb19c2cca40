"""The score of a pair of views: selection by the walk, inter-graph attention, readout and assignment."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grouprw.randomwalk.assignment import soft_assignment
from grouprw.randomwalk.attention import InterGraphAttention, Readout
from grouprw.randomwalk.graphs import FAR, Graphs, mean_where
from grouprw.randomwalk.settings import MatcherSettings
from grouprw.randomwalk.walk import Selection, WalkSelector

MOST_BONUS = 3
"""In log-odds: the most that where a person stands adds to a match of theirs, or takes from it."""


class Verdict(NamedTuple):
    score: Tensor
    """(B,) on the scale of log-odds."""
    plan: Tensor
    """(B, n, m) how much of each person is assigned to each other."""
    memberships: tuple[Tensor, Tensor]
    """(B, n) and (B, m)"""
    selection: Selection | None
    """Among the first view's candidates."""


class Price(nn.Module):
    """What leaving a person unmatched costs: less when the walk drops them, or they stand farther apart than the rest.

    A price is never negative and a bonus is bounded, so that on a layout unlike any in training appearance still wins.
    """

    def __init__(self, hidden: int = 32) -> None:
        super().__init__()
        self.correction = nn.Sequential(nn.Linear(11, hidden), nn.GELU(), last := nn.Linear(hidden, 2))
        nn.init.normal_(last.weight, std=1e-3)
        nn.init.zeros_(last.bias)

    def forward(self, graphs: Graphs, membership: Tensor) -> tuple[Tensor, Tensor]:
        """(B, n) each person's price, and (B, n) what a match of theirs earns beyond it."""
        gaps, others = graphs.gaps.movedim(-1, 0), graphs.others
        nearest = gaps.masked_fill(~others, FAR).amin(-1) * others.any(-1)
        of_the_view = nearest.masked_fill(~graphs.present, FAR).amin(-1), mean_where(nearest, graphs.present)
        spacings = nearest, mean_where(gaps, others), *(each[..., None].expand_as(nearest) for each in of_the_view)
        depths, acrosses = torch.stack(spacings, -1)
        size = graphs.present.sum(1, keepdim=True).expand_as(membership)
        cues = torch.stack([membership, 2 / size, (size <= 2).float()], -1)
        cues = torch.cat([2 * cues - 1, (10 * depths).log1p() * 2 - 1, acrosses.log1p() * 2 - 1], -1)
        price, bonus = self.correction(cues).unbind(-1)
        return F.softplus(1 + membership + price) * graphs.present, MOST_BONUS * (bonus / MOST_BONUS).tanh()


class GroupMatcher(nn.Module):
    """Symmetric in the two views, and blind to the order of their people."""

    def __init__(self, settings: MatcherSettings, parts: int, width: int) -> None:
        super().__init__()
        self.part_weights = nn.Parameter(torch.zeros(parts))
        self.affinity_scale = nn.Parameter(torch.tensor(16.0).log())
        self.affinity_level = nn.Parameter(torch.tensor(0.3))
        self.embed = nn.Linear(width, settings.width, bias=False)
        nn.init.orthogonal_(self.embed.weight, gain=width**0.5)
        soft = settings.selection == "soft"
        self.selector = None if settings.selection == "none" else WalkSelector(settings.walk_steps, soft)
        self.rounds = nn.ModuleList(InterGraphAttention(settings.width) for _ in range(settings.rounds))
        self.readout = Readout(settings.width)
        self.price = Price() if settings.assignment else None
        self.readout_scale = nn.Parameter(torch.tensor(0.5 if settings.assignment else 10.0))
        self.bias = nn.Parameter(torch.tensor(0.0))

    def similarity(self, ours: Tensor, theirs: Tensor) -> Tensor:
        """(..., N, N) weighted mean of the cosines of parts (..., N, P, D)."""
        return (ours * self.part_weights.softmax(0)[:, None]).flatten(-2) @ theirs.flatten(-2).mT

    def affinity(self, similarity: Tensor) -> Tensor:
        """Log-odds that two people are one."""
        return self.affinity_scale.exp() * (similarity - self.affinity_level)

    def forward(self, ours: Graphs, theirs: Graphs, similarity: Tensor) -> Verdict:
        """Score B pairs, given the `similarity` (B, n, m) of their people and graphs of `embed`-ded parts."""
        affinity = self.affinity(similarity).masked_fill(~(ours.present[:, :, None] & theirs.present[:, None]), -FAR)
        selection, memberships = None, (ours.present.float(), theirs.present.float())
        if self.selector:
            selection = self.selector(ours, affinity.amax(2).sigmoid())
            memberships = selection.membership, self.selector(theirs, affinity.amax(1).sigmoid()).membership
        biases = [torch.where(share > 0, share.clamp(min=1e-9).log(), -FAR) for share in memberships]

        parts = ours.parts, theirs.parts
        for attend in self.rounds:
            parts = attend(*parts, *biases, affinity)
        agreement = F.cosine_similarity(self.readout(parts[0], biases[0]), self.readout(parts[1], biases[1]))
        score = self.readout_scale * (agreement - 0.5) + self.bias

        if self.price is None:
            plan, _ = soft_assignment(affinity + biases[0][:, :, None] + biases[1][:, None])
            return Verdict(score, plan, memberships, selection)
        (our_price, our_bonus), (their_price, their_bonus) = map(self.price, (ours, theirs), memberships)
        plan, value = soft_assignment(
            affinity + (our_price + our_bonus)[:, :, None] + (their_price + their_bonus)[:, None]
        )
        return Verdict(score + value - our_price.sum(1) - their_price.sum(1), plan, memberships, selection)
