"""Making the matcher's training views more like those of other people, cameras and places."""

import torch
import torch.nn.functional as F
from torch import Tensor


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


def scattered(layout: Tensor) -> Tensor:
    """`layout` (N, 5) with everyone at a random place and distance, as where people do not walk in tight groups."""
    x1, y1, x2, y2, inverse_depth = layout.unbind(1)
    scale, usual = (0.25 * torch.randn_like(x1)).exp(), (y2 - y1).mean()
    centre = x1.mean() + usual * torch.randn_like(x1) * (1 + 3 * torch.rand((), device=layout.device))
    height, top = usual * scale, y1.mean().expand_as(y1)
    half = height * (x2 - x1) / (y2 - y1) / 2
    depth_off = (inverse_depth == 1).all()
    inverse_depth = inverse_depth.where(depth_off, (scale / 3).clamp(max=1))
    return torch.stack([centre - half, top, centre + half, top + height, inverse_depth], 1)
