"""The built-in loss: on the scores of pairs of views, and on labelled people."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from grouprw.models.losses.formulas import balanced_logistic_loss, circle_loss, identity_loss, label_pairs, triplet_loss
from grouprw.models.losses.settings import GroupLossSettings
from grouprw.models.losses.step import Step

LOGIT_RANGE = 4
"""A score of this many log-odds becomes a similarity of 0.73 for the circle loss."""


def add_feature_noise(parts: Tensor, noise: float) -> Tensor:
    """Add a random blend of the batch's people to each of `parts` (N, P, D).

    An encoder errs along the directions in which people differ, so this looks like its error on strangers.
    """
    blend = torch.randn(len(parts), len(parts), device=parts.device) / len(parts) ** 0.5
    return F.normalize(parts + noise * (blend @ parts.detach().flatten(1)).view_as(parts), dim=-1)


def add_camera_noise(parts: Tensor, sizes: Tensor, noise: float) -> Tensor:
    """Put each view under one of two made-up cameras, which shifts all its people's `parts` (N, P, D) alike.

    `sizes` (V,) counts the views' people. In some batches the cameras differ much, and in some not at all.
    """
    people, device = len(parts), parts.device
    strength = noise * (3 * torch.rand((), device=device) - 1).clamp(min=0)
    shifts = torch.randn(2, people, device=device) / people**0.5 @ parts.detach().flatten(1)
    cameras = torch.randint(2, sizes.shape, device=device).repeat_interleave(sizes, output_size=people)
    return parts + strength * shifts[cameras].view_as(parts)


class GroupLoss(nn.Module):
    def __init__(self, feature_shape: tuple[int, int], identities: int, **settings: Any) -> None:
        super().__init__()
        self.settings = GroupLossSettings(**settings)
        self.prototypes = nn.Parameter(0.01 * torch.randn(feature_shape[0], max(identities, 1), feature_shape[1]))

    def forward(self, step: Step) -> dict[str, Tensor]:
        """Weighted losses by name. Those on people are 0 where nobody is labelled."""
        keys, parts, people = self.settings, step.standardised, label_pairs(step.people)
        fed_back = step.features.detach().lerp(step.features, keys.feedback)
        if keys.camera_noise:
            fed_back = add_camera_noise(fed_back, (step.batch.members >= 0).sum(1), keys.camera_noise)
        noisy = step.with_features(add_feature_noise(fed_back, keys.noise))
        if keys.group == "circle":
            group = circle_loss(
                (noisy.scores / LOGIT_RANGE).sigmoid(), *label_pairs(step.groups), keys.scale, keys.margin
            )
        else:
            group = balanced_logistic_loss(noisy.scores, *label_pairs(step.groups))
        losses: dict[str, Tensor] = {keys.group: group}
        if affinity := getattr(step.matcher, "person_affinity", None):
            losses["correspondence"] = keys.correspondence * balanced_logistic_loss(affinity(noisy.similarity), *people)
        losses["identity"] = keys.identity * identity_loss(parts, self.prototypes, step.people)
        losses["triplet"] = keys.triplet * triplet_loss(parts.flatten(1) @ parts.flatten(1).T / parts.shape[1], *people)
        return losses
