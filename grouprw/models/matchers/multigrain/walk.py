"""The reweighted random walk over several orders (algorithm 2, lines 1 to 23)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

type Step = Callable[[Tensor], Tensor]
THETA, INFLATION, SINKHORN_STEPS = 0.2, 30.0, 5
TINY = 1e-30
UNWANTED = 1e-16
"""The dummies' starting weight: below any inflated entry, the least of which is exp(-INFLATION)."""
CANDIDATES = (1, 2)
"""Distributions are (layers, n, m, B), pairs last, since n and m are too short to vectorise."""


def _to_sum_one(x: Tensor) -> Tensor:
    return x.div_(x.sum(CANDIDATES, keepdim=True).clamp_(min=TINY))


def bistochastic(x: Tensor) -> Tensor:
    """Line 10, in place. The smaller view is made up to size with dummies, who are all alike and so share a line."""
    _, n, m, _ = x.shape
    larger, smaller = (2, 1) if n <= m else (1, 2)
    dummies = torch.full_like(x.narrow(smaller, 0, 1), UNWANTED)
    for _ in range(SINKHORN_STEPS):
        total = x.sum(smaller, keepdim=True)
        if n != m:
            dummies /= total.add_(dummies)
            dummies *= abs(n - m) / dummies.sum(larger, keepdim=True)
        x /= total
        x /= x.sum(larger, keepdim=True)
    return x


def multi_order_walk(layers: Sequence[Step], like: Tensor, steps: int) -> Tensor:
    """(B, n, m) how strongly each person matches each other. `like` gives the shape, and `layers` the contractions."""

    def contract(x: Tensor) -> Tensor:
        return torch.stack(
            [step(own.permute(2, 0, 1).contiguous()).permute(1, 2, 0) for step, own in zip(layers, x, strict=True)]
        )

    pairs, n, m = like.shape
    x = like.new_ones(len(layers), n, m, pairs)
    degree = contract(x)
    largest = degree.amax(CANDIDATES, keepdim=True).clamp_(min=TINY)  # equation 18
    crossing = degree / largest / (n * m * len(layers))  # equation 21
    x /= n * m
    for _ in range(steps):
        x = _to_sum_one(contract(x).div_(largest).addcmul_(crossing, x.sum(0).square() - x.square()))
        jump = (x / x.amax(CANDIDATES, keepdim=True).clamp_(min=TINY)).sub_(1).mul_(INFLATION).exp_()
        jump = _to_sum_one(bistochastic(jump))
        confidence = torch.minimum(jump, x).sum(CANDIDATES, keepdim=True) + TINY
        x = THETA * x + (1 - THETA) * (confidence / confidence.sum(0) * jump).sum(0)
    return x.sum(0).permute(2, 0, 1)
