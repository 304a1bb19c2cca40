"""The shape of a view: edge and triangle attributes (section III-C) and stability (section III-D)."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

BINS, WINDOW = 9, 5
SHORTEST = 1 / 32
"""The log-distance bins run from this share of the group's diagonal to all of it."""
INLIER = 0.1
"""How far from the fitted line, as a share of the group's diagonal, a person may stand."""
SIGMA_R = SIGMA_S = 0.5
TINY = 1e-6


class Shapes(NamedTuple):
    """V views of n people."""

    edges: Tensor
    """(V, n, n, 18) log-distance and polar-angle histograms, together of unit length."""
    sines: Tensor
    """(V, n, n, n, 3) of the angles of each ordered triangle."""
    triples: Tensor
    """(V, T, 3) every three people once, the most compact first."""
    stability: Tensor
    """(V, n) equation 11."""
    edge_stability: Tensor
    """(V, n, n) equation 14, over the view's largest."""
    triangle_stability: Tensor
    """(V, n, n, n) equation 15."""


def centres_of(boxes: Tensor) -> Tensor:
    """(V, n, 2) centres of `boxes` (V, n, 4), in units of the diagonal of the box around the group."""
    diagonal = (boxes[..., 2:].amax(1) - boxes[..., :2].amin(1)).norm(dim=-1)
    return (boxes[..., :2] + boxes[..., 2:]) / 2 / diagonal[:, None, None]


def _cross(first: Tensor, second: Tensor) -> Tensor:
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def reference_direction(centres: Tensor) -> Tensor:
    """(V,) angle of the line through the group, pointing right; level for one person.

    RANSAC with every two people as a sample, so nothing is random, and a least-squares fit to the best one's inliers.
    """
    views, n = centres.shape[:2]
    if n < 2:
        return centres.new_zeros(views)
    first, second = torch.triu_indices(n, n, 1, device=centres.device)
    along = centres[:, second] - centres[:, first]
    offsets = _cross(F.normalize(along, dim=-1)[:, :, None], centres[:, None] - centres[:, first, None]).abs()
    cost = (offsets > INLIER).sum(2) + offsets.mean(2) + n * (along.norm(dim=-1) < TINY)
    inliers = (offsets[torch.arange(views), cost.argmin(1)] <= INLIER)[..., None]
    x, y = ((centres - (centres * inliers).sum(1, True) / inliers.sum(1, True)) * inliers).unbind(-1)
    return torch.atan2(2 * (x * y).sum(1), (x * x - y * y).sum(1)) / 2


def _window(offset: Tensor) -> Tensor:
    return F.normalize(torch.exp(-(offset**2) / 2) * (offset.abs() <= WINDOW // 2), dim=-1)


def edge_attributes(centres: Tensor) -> Tensor:
    """(V, n, n, 18): equations 2 and 3. Bin 0 of the angle is centred on the reference direction."""
    vectors, bins = centres[:, None] - centres[:, :, None], torch.arange(BINS, device=centres.device)
    length = (BINS * (1 - vectors.norm(dim=-1).clamp(min=TINY).log() / math.log(SHORTEST))).floor().clamp(0, BINS - 1)
    turned = torch.atan2(vectors[..., 1], vectors[..., 0]) - reference_direction(centres)[:, None, None]
    # Straight back along the line is the edge of two bins, and common; the nudge keeps rounding errors from choosing.
    angle = (BINS * turned / (2 * math.pi) + 0.501).floor()
    around = (bins - angle[..., None] + BINS // 2) % BINS - BINS // 2
    return torch.cat([_window(bins - length[..., None]), _window(around)], -1) / math.sqrt(2)


def triangle_sines(centres: Tensor) -> Tensor:
    """(V, n, n, n, 3): the sines at i, j and k of triangle i j k; 0 where two corners coincide."""
    directions = F.normalize(centres[:, None] - centres[:, :, None], dim=-1, eps=TINY)
    at_first = _cross(directions[:, :, :, None], directions[:, :, None]).abs()
    return torch.stack([at_first, at_first.transpose(1, 2), at_first.permute(0, 2, 3, 1)], -1)


def local_outlier_factor(distances: Tensor) -> Tensor:
    """(V, n) equations 8 to 10 on `distances` (V, n, n), with k = round(n / 2); 1 for someone alone."""
    views, n = distances.shape[:2]
    if n < 2:
        return distances.new_ones(views, n)
    apart = distances.masked_fill(torch.eye(n, dtype=torch.bool, device=distances.device), torch.inf)
    nearest, neighbours = apart.topk((n + 1) // 2, largest=False)

    def of_neighbours(values: Tensor) -> Tensor:
        return values.gather(1, neighbours.flatten(1)).view_as(nearest)

    density = 1 / torch.maximum(of_neighbours(nearest[..., -1]), nearest).mean(2)
    return of_neighbours(density).mean(2) / density


def shapes_of(boxes: Tensor) -> Shapes:
    """From `boxes` (V, n, 4)."""
    centres, n = centres_of(boxes), boxes.shape[1]
    distances = (centres[:, None] - centres[:, :, None]).norm(dim=-1).clamp(min=TINY)
    sines, triples = triangle_sines(centres), torch.combinations(torch.arange(n, device=boxes.device), 3)
    perimeter = distances[:, triples, triples.roll(1, 1)].sum(2)
    closeness = (SIGMA_R / distances).masked_fill(torch.eye(n, dtype=torch.bool, device=boxes.device), 0)
    return Shapes(
        edge_attributes(centres),
        sines,
        triples[perimeter.argsort(dim=1, stable=True)],
        1 / local_outlier_factor(distances),
        (closeness - closeness.amax((1, 2), keepdim=True)).exp(),  # in logs: it overflows for people who stand close
        torch.exp(-(sines - math.sin(math.pi / 3)).abs().sum(-1) / SIGMA_S),
    )
