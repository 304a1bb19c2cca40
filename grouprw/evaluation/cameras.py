"""Taking each camera's own look out of its people's features. It needs no identities."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grouprw.models.descriptions import Descriptions

WHITENING = 0.03
"""As `model.encoder.whitening`, but mild, since one camera's people give only a rough covariance."""
MOST_SCALE = 2
"""Nobody's features grow or shrink by more than this factor, since a few people give only a rough spread."""


def _people_by_camera(described: Descriptions, cameras: Sequence[str]) -> Iterator[Tensor]:
    """(N,) booleans for each camera. `cameras` names each view's."""
    numbers = {camera: number for number, camera in enumerate(sorted(set(cameras)))}
    camera = described.sizes.new_tensor([numbers[name] for name in cameras])[described.owners]
    return (camera == number for number in numbers.values())


def centre_cameras(described: Descriptions, cameras: Sequence[str]) -> Descriptions:
    """Subtract from each person the mean of their camera."""
    features = described.features.clone()
    for people in _people_by_camera(described, cameras):
        own = features[people]
        # A camera that saw one person would centre them to nothing.
        features[people] -= (own if len(own) > 1 else described.features).mean(0)
    features *= described.shown[:, None, None]
    return replace(described, features=F.normalize(features, dim=-1, out=features))


def whiten_cameras(described: Descriptions, cameras: Sequence[str]) -> Descriptions:
    """Centre each camera's people, and damp the directions in which they vary most.

    The whitening is the symmetric one, which turns nothing, so that the cameras' features stay comparable.
    """
    features = centre_cameras(described, cameras).features
    for people in _people_by_camera(described, cameras):
        rows = (own := features[people]).flatten(0, 1)
        variances, directions = torch.linalg.eigh(rows.T @ rows * rows.shape[1] / len(rows))
        features[people] = own @ (directions * (1 + WHITENING * variances).rsqrt() @ directions.T)
    return replace(described, features=F.normalize(features, dim=-1, out=features))


def even_spreads(described: Descriptions, cameras: Sequence[str]) -> Descriptions:
    """Scale centred people, so that everyone's similarities to the other cameras' people have about one spread.

    A common outfit resembles many, and a likeness to it then counts for less. This is score normalisation as in speaker
    verification, in a form that needs no table of all pairs. A lone camera is compared with itself.
    """
    rows, shown = described.features.flatten(1), described.shown
    spreads = rows.new_empty(len(rows))
    for people in _people_by_camera(described, cameras):
        own, cohort = rows[people], rows[shown & (people if people[shown].all() else ~people)]
        squares = (torch.linalg.multi_dot([own, cohort.T, cohort]) * own).sum(1).clamp(min=0)
        spreads[people] = (squares / len(cohort)).sqrt()
    scales = (spreads[shown].mean() / spreads).nan_to_num(1).clamp(1 / MOST_SCALE, MOST_SCALE)
    return replace(described, features=described.features * scales[:, None, None])


def adapt_to_cameras(matcher: nn.Module, described: Descriptions, cameras: Sequence[str]) -> Descriptions:
    """What `data.centre_cameras` does. A matcher without `person_affinity` may need features of unit length."""
    whitened = whiten_cameras(described, cameras)
    return even_spreads(whitened, cameras) if hasattr(matcher, "person_affinity") else whitened
