"""The learned cost of leaving a person unmatched."""

import torch.nn.functional as F
from torch import Tensor, nn

from grouprw.models.matchers.randomwalk.cues import bounded


class UnmatchedCost(nn.Module):
    """Leaving a person unmatched costs less when the walk drops them, or they stand farther apart than the rest."""

    def __init__(self, cues: int, hidden: int = 32) -> None:
        super().__init__()
        self.correction = nn.Sequential(nn.Linear(cues, hidden), nn.GELU(), last := nn.Linear(hidden, 2))
        nn.init.normal_(last.weight, std=1e-3)
        nn.init.zeros_(last.bias)

    def forward(self, cues: Tensor, membership: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """(B, n) each person's cost, which is never negative, and (B, n) what a match of theirs earns beyond it."""
        cost, bonus = self.correction(cues).unbind(-1)
        return F.softplus(1 + membership + cost) * mask, bounded(bonus)
