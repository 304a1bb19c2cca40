"""The importance of each person, from whom they were matched with (section III-D)."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch_geometric.utils import scatter

from grouprw.hardware import gather, my_share
from grouprw.models.descriptions import Descriptions
from grouprw.models.matchers.views import cosines

TABULATED = 8192
"""Distances among up to this many people are computed once; among more, for each view's matching sets."""


def distance_of(cosine: Tensor) -> Tensor:
    return (2 - 2 * cosine).clamp_(min=0).sqrt_()


class Distances:
    """Among the people of one side."""

    def __init__(self, features: Tensor, views: int) -> None:
        """`views` counts those of the other side. One alone asks for too few distances to repay a table."""
        self.features, tabulated = features, len(features) <= TABULATED and views > 1
        self.table = distance_of(cosines(features, features)).cpu().numpy() if tabulated else None

    def between(self, sets: list[np.ndarray]) -> Iterator[np.ndarray]:
        """The distances between each two of these sets of people, in the order of `combinations`."""
        if self.table is not None:
            return (self.table[first[:, None], second] for first, second in combinations(sets, 2))
        features = [self.features.index_select(0, torch.from_numpy(each).to(self.features.device)) for each in sets]
        return (distance_of(cosines(*two)).cpu().numpy() for two in combinations(features, 2))


def earth_movers(distances: np.ndarray) -> float:
    """Equation 6. Every element holds one unit, so the best flow is an assignment."""
    return float(distances[linear_sum_assignment(distances)].mean())


def saliency(people: Tensor, distances: Tensor, total: int) -> Tensor:
    """(N,) equation 5 from each match's person and distance; NaN for a matching set of fewer than two."""
    order = distances.argsort(stable=True)
    order = order[people[order].argsort(stable=True)]
    counts = people.bincount(minlength=total)
    middle = (counts.cumsum(0) - counts + (counts - 1) // 2).clamp(min=0)
    return torch.where(counts > 1, distances[order][middle] / counts, torch.nan)


def purity(people: Tensor, partners: Tensor, described: Descriptions, among: Distances) -> Tensor:
    """(N,) equation 7, as a mean over the others; NaN where there are not two matching sets of two or more."""
    counts = people.bincount(minlength=len(described.features))
    sets = np.split(partners[people.argsort(stable=True)].cpu().numpy(), counts.cumsum(0)[:-1].tolist())
    values: list[float] = []
    for start, size in my_share(list(zip(described.starts.tolist(), described.sizes.tolist(), strict=True))):
        known = [i for i in range(size) if len(sets[start + i]) > 1]
        sums = np.full(size, np.nan)
        if len(known) > 1:
            sums[known] = 0
            tables = among.between([sets[start + i] for i in known])
            for two, table in zip(combinations(known, 2), tables, strict=True):
                sums[list(two)] += earth_movers(table) / (len(known) - 1)
        values += sums.tolist()
    return described.layout.new_tensor(gather(values))


def combine(scores: Tensor, owners: Tensor) -> Tensor:
    """(N,) equation 12 on `scores` (N, 3): each over its view's mean, or 1 where undefined, and then their mean."""
    known = ~scores.isnan()
    means = scatter(scores.nan_to_num(), owners) / scatter(known.float(), owners)
    return (scores / means[owners]).nan_to_num(nan=1).mean(1)
