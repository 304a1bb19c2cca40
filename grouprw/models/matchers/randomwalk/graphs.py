"""The graph of one view: its people, how far apart they stand, and its depth-ordered candidate subgraphs."""

from typing import NamedTuple

import torch
from torch import Tensor

from grouprw.models.masks import FAR, mean_where


class Graphs(NamedTuple):
    """B views, padded to n people."""

    layout: Tensor
    """(B, n, 5)"""
    mask: Tensor
    """(B, n) false for padding."""

    @property
    def others(self) -> Tensor:
        """(B, n, n) true where j is a real person and not i."""
        return self.mask[:, None] & ~torch.eye(self.mask.shape[1], dtype=torch.bool, device=self.mask.device)

    @property
    def depth(self) -> Tensor:
        """(B, n) inverse depth over the view's mean, so that differences are shares of the distance to the camera."""
        inverse_depth = self.layout[..., 4]
        return inverse_depth / mean_where(inverse_depth, self.mask)[:, None].clamp(min=0.05)

    @property
    def gaps(self) -> Tensor:
        """(B, n, n, 2) between each two people: in depth, and sideways in body heights."""
        x1, y1, x2, y2, _ = self.layout.unbind(-1)
        across = (x1 + x2) / 2 / mean_where(y2 - y1, self.mask)[:, None]
        places = torch.stack([self.depth, across], -1)
        return (places[:, :, None] - places[:, None]).abs()


class CandidateGraphs(NamedTuple):
    members: Tensor
    """(B, C, n) booleans, C = n (n + 1) / 2."""
    real: Tensor
    """(B, C) false for a run that reaches into padding, or would part two people at one depth."""
    spread: Tensor
    """(B, C) depth from the first member to the last."""
    clearance: Tensor
    """(B, C) depth to the nearest person left out, or 0 if nobody is."""


def candidate_graphs(depth: Tensor, mask: Tensor) -> CandidateGraphs:
    """Every run of neighbours in the order of `depth` (B, n), from every starting person (the paper's figure 4).

    A run is an interval of depths, not of positions, so that the order in which people are listed cannot matter.
    """
    n = depth.shape[1]
    first, last = torch.triu_indices(n, n, device=depth.device)
    ordered = depth.masked_fill(~mask, FAR).sort(1).values
    edge = ordered.new_full((len(ordered), 1), FAR)
    steps = torch.cat([edge, ordered.diff(dim=1), edge], 1)
    low, high = ordered[:, first], ordered[:, last]
    members = (depth[:, None] >= low[..., None]) & (depth[:, None] <= high[..., None]) & mask[:, None]
    clearance = torch.minimum(steps[:, first], steps[:, last + 1])
    real = (high < FAR) & (clearance > 0)
    return CandidateGraphs(members, real, (high - low) * real, clearance * (clearance < FAR / 2))
