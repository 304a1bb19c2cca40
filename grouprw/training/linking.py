"""Who is who in a training split without person labels, from the groups and from what people look like."""

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import squareform
from torch import Tensor
from torch_geometric.utils import scatter

WITHIN, ACROSS = 0.5, 3
"""In standard deviations of the cosines: the likeness that makes one person within a group, and across groups."""
NEARLY = 0.65
"""Across groups, it also has to be this share of what the same person would reach, or lookalikes would be joined."""


def link_people(features: Tensor, views: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(N,) identities from 0, or -1 for someone seen once, from centred unit `features` (N, D).

    `views` and `groups` (N,) say where each person was seen. The people of one view are all different, and a group's
    views mostly show the same few, so little likeness links them. Someone may also walk in several groups, but it takes
    much likeness, of all their crops together, to believe that.
    """
    members, least = np.full(len(features), -1), WITHIN * _spread(features)
    for group in np.unique(groups):
        people = np.flatnonzero(groups == group)
        found = _clusters(features[people.tolist()], views[people], least)
        members[people] = np.where(np.bincount(found)[found] > 1, found + members.max() + 1, -1)
    linked = np.flatnonzero(members >= 0)
    if not len(linked):
        return members
    _, first, member = np.unique(members[linked], return_index=True, return_inverse=True)
    sums, crops = scatter(features[linked.tolist()], torch.from_numpy(member)), torch.from_numpy(np.bincount(member))
    between_crops = ((sums.square().sum(1) - crops) / (crops * (crops - 1))).median().clamp(min=0)
    between_means = float((crops * between_crops / (1 + (crops - 1) * between_crops)).mean())  # by Spearman and Brown
    least = max(ACROSS * _spread(means := F.normalize(sums)), NEARLY * between_means)
    members[linked] = _clusters(means, groups[linked[first]], least)[member]
    return members


def _spread(features: Tensor) -> float:
    some = features[:: len(features) // 1024 + 1]
    return float(np.std(squareform((some @ some.T).numpy(), checks=False))) if len(some) > 1 else 0


def _clusters(features: Tensor, sources: np.ndarray, least: float) -> np.ndarray:
    """(N,) from 0: average linkage down to a cosine of `least`, which keeps those of one source apart."""
    if len(features) < 2:
        return np.zeros(len(features), int)
    distances = (1 - features @ features.T).clamp(min=0).numpy()
    distances[sources[:, None] == sources] = 3
    return np.asarray(fcluster(linkage(squareform(distances, checks=False), "average"), 1 - least, "distance") - 1)


def renumbered(identities: np.ndarray, before: np.ndarray) -> np.ndarray:
    """`identities` (N,) under the numbers that most of their people had `before`, which a classifier has learnt."""
    both, count = (identities >= 0) & (before >= 0), max(identities.max(), before.max()) + 1
    shared = np.zeros((identities.max() + 1, count), np.float32)
    np.add.at(shared, (identities[both], before[both]), 1)
    return np.append(linear_sum_assignment(shared, maximize=True)[1], -1)[identities]
