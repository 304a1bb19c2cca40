"""The random walk, and the choice of who in a view belongs to the group (section 3.2)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grouprw.models.masks import FAR, mean_where
from grouprw.models.matchers.randomwalk.graphs import CandidateGraphs, Graphs, candidate_graphs

WILLINGNESS = 3
"""Log-odds of a step across to someone of affinity 0, over being lost."""
RESTART = 0.05
"""The weight of a step to anyone in the same view, oneself included, whether or not they are in both."""
NEAR = (0.1, 2)
"""The gaps, in depth and sideways, over which an edge inside a view weakens by a factor of e."""


def random_walk(affinity: Tensor, start: Tensor, members: Tensor, steps: int) -> Tensor:
    """Equations 1 to 3 inside each candidate graph.

    Takes S as `affinity` (B, n, n), y0 as `start` (B, n) and `members` (B, C, n), and returns y (B, C, n), which is 0
    for those outside the candidate. Someone who is alone in a candidate has nowhere to walk, and keeps y0.
    """
    n = affinity.shape[-1]
    edges = affinity.clamp(-30, 30).exp() * (1 - torch.eye(n, device=affinity.device))
    inside = members.to(edges.dtype)
    degree = inside @ edges.mT
    alone = degree == 0
    walked = start[:, None] * inside
    for _ in range(steps):
        walked = torch.where(alone, walked, walked @ edges.mT / (degree + alone)) * inside
    return walked


def returns_across(affinity: Tensor) -> tuple[Tensor, Tensor]:
    """(B, n) and (B, m): the probability that a walk from each person, across to the other view and back, returns.

    Each step is equation 1 on `affinity` (B, n, m), with one more place at which the walk is lost. It returns to those
    who are in both views.
    """
    edges = (affinity + WILLINGNESS).clamp(max=40).exp()
    returns = edges / (1 + edges.sum(2, keepdim=True)) * edges / (1 + edges.sum(1, keepdim=True))
    return returns.sum(2), returns.sum(1)


class Walked(NamedTuple):
    """What one more step, inside the view, tells each person of their companions who are in both views."""

    gaps: Tensor
    """(B, n, 2) the mean of `Graphs.gaps` to them."""
    company: Tensor
    """(B, n) how many they are."""
    neighbours: Tensor
    """(B, n) from 0 to 1: the returns of the others after equation 2, with edges that favour those who stand near."""


def walk_inside(graphs: Graphs, returns: Tensor) -> Walked:
    """`returns` (B, n) is from `returns_across`."""
    gaps, others = graphs.gaps, graphs.others
    in_both = others * returns[:, None]
    steps = in_both + RESTART * others
    edges = others * (-gaps[..., 0] / NEAR[0] - gaps[..., 1] / NEAR[1]).exp()
    return Walked(
        (gaps * steps[..., None]).sum(2) / (steps.sum(2, keepdim=True) + RESTART),
        in_both.sum(2),
        (edges * in_both).sum(2) / (edges.sum(2) + RESTART),
    )


class Selection(NamedTuple):
    candidates: CandidateGraphs
    affinity: Tensor
    """(B, C) each candidate's mean affinity with the other view, after the walk."""
    probability: Tensor
    """(B, C) the probability that each is the group."""

    @property
    def membership(self) -> Tensor:
        """(B, n) the probability that each person belongs."""
        return (self.probability[:, None] @ self.candidates.members.to(self.probability.dtype))[:, 0]


class WalkSelector(nn.Module):
    """Weighs the candidate graphs of one view by their affinity with one other view.

    The paper keeps the best mean affinity, among graphs of the two people or more that equation 1 needs. The soft rule
    sums each member's affinity above a learned level, and prefers graphs that are compact in depth and clear of those
    left out.
    """

    def __init__(self, steps: int, soft: bool) -> None:
        super().__init__()
        self.steps, self.soft = steps, soft
        self.edge_weights = nn.Parameter(torch.tensor([1.0, 1.0]), requires_grad=soft)
        self.graph_weights = nn.Parameter(torch.tensor([2.0, 1.0, 1.0, 1.0]), requires_grad=soft)

    def forward(self, graphs: Graphs, parts: Tensor, start: Tensor) -> Selection:
        """`parts` is (B, n, P, d), and `start` (B, n) each person's affinity with the other view, from 0 to 1."""
        looks = F.normalize(parts.flatten(2), dim=-1)
        among = self.edge_weights[0] * looks @ looks.mT - 10 * self.edge_weights[1] * graphs.gaps[..., 0]
        candidates = candidate_graphs(graphs.depth, graphs.mask)
        walked = random_walk(among, start, candidates.members, self.steps)
        affinity = mean_where(walked, candidates.members)
        if not self.soft:
            large_enough = candidates.members.sum(2) >= graphs.mask.sum(1, keepdim=True).clamp(max=2)
            candidates = candidates._replace(real=candidates.real & large_enough)
            best = affinity.masked_fill(~candidates.real, -FAR)
            chosen = (best >= best.amax(1, keepdim=True) - 1e-6).float()
            return Selection(candidates, affinity, chosen / chosen.sum(1, keepdim=True))
        evidence = [walked.sum(2), candidates.members.sum(2), -10 * candidates.spread, 10 * candidates.clearance]
        logits = torch.stack(evidence, -1) @ self.graph_weights
        return Selection(candidates, affinity, logits.masked_fill(~candidates.real, -FAR).softmax(1))
