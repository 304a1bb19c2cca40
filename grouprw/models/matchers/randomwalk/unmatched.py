"""The learned cost of leaving a person unmatched."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grouprw.models.masks import FAR, mean_where
from grouprw.models.matchers.randomwalk.graphs import Graphs
from grouprw.models.matchers.randomwalk.walk import Walked

MOST_BONUS = 3
"""In log-odds: the most that where a person stands adds to a match of theirs, or takes from it."""


class UnmatchedCost(nn.Module):
    """What leaving a person unmatched costs: less when the walk drops them, or they stand farther apart than the rest.

    A cost is never negative and a bonus is bounded, so that on a layout unlike any in training appearance still wins.
    """

    def __init__(self, walked: bool, hidden: int = 32) -> None:
        super().__init__()
        self.correction = nn.Sequential(nn.Linear(11 + 4 * walked, hidden), nn.GELU(), last := nn.Linear(hidden, 2))
        nn.init.normal_(last.weight, std=1e-3)
        nn.init.zeros_(last.bias)

    def forward(self, graphs: Graphs, membership: Tensor, walked: Walked | None = None) -> tuple[Tensor, Tensor]:
        """(B, n) each person's cost, and (B, n) what a match of theirs earns beyond it."""
        gaps, others = graphs.gaps.movedim(-1, 0), graphs.others
        nearest = gaps.masked_fill(~others, FAR).amin(-1) * others.any(-1)
        of_the_view = nearest.masked_fill(~graphs.mask, FAR).amin(-1), mean_where(nearest, graphs.mask)
        spacings = nearest, mean_where(gaps, others), *(each[..., None].expand_as(nearest) for each in of_the_view)
        depths, acrosses = torch.stack(spacings, -1)
        size = graphs.mask.sum(1, keepdim=True).expand_as(membership)
        cues = torch.stack([membership, 2 / size, (size <= 2).float()], -1)
        cues = torch.cat([2 * cues - 1, (10 * depths).log1p() * 2 - 1, acrosses.log1p() * 2 - 1], -1)
        if walked is not None:
            deep, wide = walked.gaps.unbind(-1)
            support = 1.5 - 2 / (1 + walked.company), walked.neighbours  # each is 0.5 in a middling case
            cues = torch.cat([cues, 2 * torch.stack([(10 * deep).log1p(), wide.log1p(), *support], -1) - 1], -1)
        cost, bonus = self.correction(cues).unbind(-1)
        return F.softplus(1 + membership + cost) * graphs.mask, MOST_BONUS * (bonus / MOST_BONUS).tanh()
