"""From an encoder's parts to features that can be compared by cosine."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

MOMENTUM = 0.02
"""Of the running covariance, which so spans about 50 steps."""


class Neck(nn.Module):
    """Standardises parts for the person losses, and whitens those for the matcher.

    Fine-tuning piles the variance into the directions that tell the training people apart, and strangers who resemble
    the same few of them then look alike. Whitening damps those directions. It comes after the person losses, which
    would only undo it.
    """

    covariance: Tensor
    factor: Tensor

    def __init__(self, parts: int, width: int, whitening: float) -> None:
        super().__init__()
        self.whitening = whitening
        self.norm = nn.BatchNorm1d(parts * width, affine=False)
        self.register_buffer("covariance", torch.zeros(width, width))
        self.register_buffer("factor", torch.eye(width))

    def forward(self, parts: Tensor) -> tuple[Tensor, Tensor]:
        """Standardised and whitened `parts` (N, P, D), each of unit length."""
        if not self.training and not self.norm.num_batches_tracked:  # it has learnt nothing to apply
            return (unit := F.normalize(parts, dim=-1)), unit
        standard = F.normalize(self.norm(parts.flatten(1)).view_as(parts), dim=-1)
        rows = standard.flatten(0, 1)
        if self.training:
            self._observe(rows.detach())
        whitened = torch.linalg.solve_triangular(self.factor.T, rows, upper=True, left=False)
        return standard, F.normalize(whitened.reshape(parts.shape), dim=-1)

    def _observe(self, rows: Tensor) -> None:
        """Keep `factor` the Cholesky factor of I + whitening x the covariance, scaled to a mean eigenvalue of 1."""
        count, width = rows.shape
        self.covariance.addmm_(rows.T, rows, beta=1 - MOMENTUM, alpha=MOMENTUM * width / count)
        self.factor = torch.linalg.cholesky_ex(
            torch.eye(width, device=rows.device) + self.whitening * self.covariance
        ).L
