"""Plain assignment: the best one-to-one matching of two views' people, with nothing learned and no layout."""

from typing import Annotated, Any

import numpy as np
import torch
from pydantic import Field
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from grouprw.models.matchers.views import Views, similarities
from grouprw.settings import Settings

SCALE = 16
"""Brings a mean cosine to about the range of log-odds, which the losses expect of a score."""


def best_assignment(gains: Tensor) -> Tensor:
    """(B, n, m) booleans: the Hungarian matching of `gains` (B, n, m). Solving it on the CPU waits for the device."""
    matched = np.zeros(gains.shape, bool)
    for table, marks in zip(gains.detach().nan_to_num().cpu().numpy(), matched, strict=True):
        marks[linear_sum_assignment(table, maximize=True)] = True
    return torch.from_numpy(matched).to(gains.device)


class AssignmentSettings(Settings):
    level: Annotated[float, Field(ge=-1, lt=1)] = 0
    """Two people are matched only if their cosine is above this."""


class AssignmentMatcher(nn.Module):
    """The matched cosines above `level`, summed and divided by the two views' mean size."""

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        self.settings = AssignmentSettings(**settings)

    def forward(self, query: Views, gallery: Views) -> Tensor:
        return SCALE * 2 * self._matched_gains(query, gallery).sum((1, 2)) / (query.mask.sum(1) + gallery.mask.sum(1))

    def explain_pairs(self, query: Views, gallery: Views) -> Tensor:
        return self._matched_gains(query, gallery) / (1 - self.settings.level)

    def pair_cost(self, n: int, m: int) -> int:
        return n * m

    def _matched_gains(self, query: Views, gallery: Views) -> Tensor:
        """(B, n, m), zero outside the Hungarian matching."""
        gains = (similarities(query, gallery) - self.settings.level).clamp(min=0)
        gains = gains * (query.mask[:, :, None] & gallery.mask[:, None])
        return gains * best_assignment(gains)
