"""Arithmetic on padded tensors that reads nothing back from the device."""

from torch import Tensor

FAR = 1e4
"""Stands for infinity where a gradient or a product with 0 has to stay finite."""


def mean_where(values: Tensor, mask: Tensor) -> Tensor:
    """The mean along the last axis of the values that `mask` marks, or 0 if it marks none."""
    return (values * mask).sum(-1) / mask.sum(-1).clamp(min=1)
