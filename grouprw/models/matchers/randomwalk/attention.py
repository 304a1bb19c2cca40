"""Inter-graph attention and the readout (section 3.3)."""

import torch
from torch import Tensor, nn


class InterGraphAttention(nn.Module):
    """One round of equations 4 to 7, in both directions from one matrix of importances."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width, bias=False)
        self.update = nn.Sequential(nn.Linear(2 * width, width), nn.GELU(), last := nn.Linear(width, width, bias=False))
        nn.init.eye_(self.project.weight)
        nn.init.normal_(last.weight, std=1e-3)

    def forward(
        self, query: Tensor, gallery: Tensor, query_bias: Tensor, gallery_bias: Tensor, affinity: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Update parts (B, n, P, d) and (B, m, P, d).

        The biases (B, n) and (B, m) are logs of membership. `affinity` (B, n, m) is added to the importances.
        """
        query_keys, gallery_keys = self.project(query).flatten(2), self.project(gallery).flatten(2)
        importance = affinity + query_keys @ gallery_keys.mT / query_keys.shape[-1] ** 0.5
        return (
            self._receive(query, (importance + gallery_bias[:, None]).softmax(2) @ gallery_keys),
            self._receive(gallery, (importance.mT + query_bias[:, None]).softmax(2) @ query_keys),
        )

    def _receive(self, parts: Tensor, message: Tensor) -> Tensor:
        return parts + self.update(torch.cat([parts, message.view_as(parts)], -1))


class Readout(nn.Module):
    """Equations 8 to 10: attention pooling of a view's people."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Linear(width, width, bias=False)
        self.gate = nn.Parameter(torch.zeros(width))
        nn.init.eye_(self.project.weight)

    def forward(self, parts: Tensor, bias: Tensor) -> Tensor:
        """(B, P d) from `parts` (B, n, P, d) and the log of membership (B, n)."""
        weights = (parts.mean(2) @ (self.gate @ self.project.weight) + bias).softmax(1)
        return self.project(torch.einsum("bn,bnpd->bpd", weights, parts)).flatten(1)
