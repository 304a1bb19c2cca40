"""Inter-graph attention and the readout (section 3.3)."""

import torch
from torch import Tensor, nn

from grouprw.models.masks import FAR
from grouprw.models.matchers.randomwalk.cues import bounded

SHARPNESS = 8
"""Of the head that looks for a rival: its importances are this many times the cosines."""
STEP, USUAL_RIVAL = 0.3, 0.2
"""They scale and centre the messages, so that their weights learn at the rate of the matcher's others."""
UNLIKE = -8
"""In log-odds: a lower affinity says no more against a person than this one."""
GATE = 3
"""Scales the importances of `CueReadout`, which would start out nearly even."""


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


class SimilarityAttention(nn.Module):
    """Equations 4 to 7 with similarities for messages: two people count as alike beside the rest of the two views.

    A camera's light makes someone resemble everyone in the other view, and so does a common outfit. For the pair i and
    j, i attends over the others in j's view, and j over the others in i's. One head weighs them evenly, and one looks
    for a rival. Both have an empty place to attend to, which keeps the message of a small view weak.
    """

    def __init__(self) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.zeros(2))

    def forward(self, similarity: Tensor, query_mask: Tensor, gallery_mask: Tensor) -> Tensor:
        """(B, n, m) from `similarity` (B, n, m) and the masks (B, n) and (B, m)."""
        real = query_mask[:, :, None] & gallery_mask[:, None]
        plain, sharp = similarity * real, (SHARPNESS * similarity).exp() * real
        updated = similarity
        for axis, mask in ((2, gallery_mask), (1, query_mask)):
            even = (plain.sum(axis, keepdim=True) - plain) / (mask.sum(1) + 1)[:, None, None]
            rival = (sharp.sum(axis, keepdim=True) - sharp).log1p() / SHARPNESS
            updated = updated + STEP * (self.weights[0] * even + self.weights[1] * (rival - USUAL_RIVAL))
        return updated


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


class CueReadout(nn.Module):
    """Equations 7 to 10 on what is known of each person, in the place of their features.

    A person's state comes from their cues and from what the other view says of them. Attention pools each view's
    states, and so can single out one person, where the assignment only sums over them all.
    """

    def __init__(self, cues: int, width: int = 16) -> None:
        super().__init__()
        self.update = nn.Sequential(nn.Linear(cues + 3, width), nn.GELU())
        self.gate = nn.Linear(width, 1, bias=False)
        self.judge = nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), last := nn.Linear(2 * width, 1, bias=False))
        nn.init.normal_(last.weight, std=1e-3)

    def pooled(self, cues: Tensor, best: Tensor, in_both: Tensor, mask: Tensor) -> Tensor:
        """(B, width) of one view. Each person has a `best` affinity (B, n), and a probability of being `in_both`."""
        best = best.clamp(min=UNLIKE)
        states = self.update(torch.cat([cues, torch.stack([best / 3, (best / 2).tanh(), 2 * in_both - 1], -1)], -1))
        weights = (GATE * self.gate(states)).masked_fill(~mask[..., None], -FAR).softmax(1)
        return (weights * states).sum(1)

    def forward(self, query: Tensor, gallery: Tensor) -> Tensor:
        """(B,) log-odds to add to a score, from the two views' `pooled` states."""
        return bounded(self.judge(query + gallery)[:, 0])
