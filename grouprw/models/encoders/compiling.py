"""Compiling a backbone block by block, so that blocks which are alike share their kernels."""

from collections.abc import Iterable

import torch
from timm.layers import DropPath
from torch import Tensor, nn


class _DropPath(nn.Module):
    """Stochastic depth with its rate in a tensor. As a number, it would make each block a graph of its own."""

    kept: Tensor

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.register_buffer("kept", torch.tensor(1 - rate), persistent=False)

    def forward(self, branch: Tensor) -> Tensor:
        if not self.training:
            return branch
        stays = torch.rand(len(branch), *[1] * (branch.ndim - 1), device=branch.device) < self.kept
        return branch * (stays / self.kept).to(branch.dtype)


def share_graphs(backbone: nn.Module) -> None:
    for module in list(backbone.modules()):
        for name, child in module.named_children():
            if type(child) is DropPath and child.scale_by_keep:
                setattr(module, name, _DropPath(child.drop_prob))  # type: ignore[arg-type]


def compile_each(blocks: Iterable[nn.Module]) -> None:
    """Past its limit of graphs for one function, the compiler leaves the remaining blocks as they are."""
    blocks = list(blocks)
    torch.compiler.config.recompile_limit = max(torch.compiler.config.recompile_limit, 4 * len(blocks))
    for block in blocks:
        block.compile(dynamic=True)
