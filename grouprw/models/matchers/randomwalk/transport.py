"""Soft one-to-one assignment in which anyone may stay unmatched."""

import torch
from torch import Tensor


def soft_assignment(gain: Tensor, iterations: int = 12) -> tuple[Tensor, Tensor]:
    """Entropic optimal transport of `gain` (B, n, m), with a slack of zero gain for every person.

    Returns the plan (B, n, m) and its value (B,): 0 when nobody is worth matching, and the matched gains less 1 each
    when all is clear. The value is the dual objective, whose gradient at the optimum is the plan, so the iterations
    need no gradient. Both sides move at once, half way, which keeps the result the same when the views are swapped.
    """
    with torch.no_grad():
        # Pairs come last, since n and m are too short to vectorise.
        weights = gain.clamp(max=60).exp().permute(1, 2, 0).contiguous()
        query, gallery = (1 + weights.sum(1)).rsqrt(), (1 + weights.sum(0)).rsqrt()
        for _ in range(iterations):
            query, gallery = (
                (query / (1 + (weights * gallery).sum(1))).sqrt(),
                (gallery / (1 + (weights * query[:, None]).sum(0))).sqrt(),
            )
        query, gallery = query.T, gallery.T
    plan = (gain.clamp(max=60) + query.log()[:, :, None] + gallery.log()[:, None]).exp()
    slack = torch.cat([query, gallery], 1)
    return plan, plan.sum((1, 2)) + (slack - 1 - slack.log()).sum(1)
