"""The patch embeddings of person re-identification's ViTs, which timm does not have."""

import torch
from torch import Tensor, nn

STEM_WIDTH = 64


def grid_of(size: tuple[int, ...], patch: int, stride: int) -> tuple[int, int]:
    """Rows and columns of the patches that fit a crop."""
    return (size[0] - patch) // stride + 1, (size[1] - patch) // stride + 1


class InstanceBatchNorm(nn.Module):
    """Instance normalisation of the first half of the channels, and batch normalisation of the rest."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.IN, self.BN = nn.InstanceNorm2d(width // 2, affine=True), nn.BatchNorm2d(width // 2)

    def forward(self, maps: Tensor) -> Tensor:
        first, second = maps.chunk(2, 1)
        return torch.cat([self.IN(first), self.BN(second)], 1)


class Patches(nn.Module):
    """Patches that may overlap, or that come after the convolutional stem of TransReID-SSL's ICS models.

    Its layers have the names that those projects' files use.
    """

    def __init__(self, size: tuple[int, int], patch: int, stride: int, width: int, *, stem: bool, bias: bool) -> None:
        super().__init__()
        self.patch_size, self.grid_size = (patch, patch), grid_of(size, patch, stride)
        self.conv = nn.Sequential()
        channels = 3
        for side, step, norm in ((7, 2, InstanceBatchNorm), (3, 1, InstanceBatchNorm), (3, 1, nn.BatchNorm2d)) * stem:
            layer = nn.Conv2d(channels, STEM_WIDTH, side, step, side // 2, bias=False)
            self.conv.extend([layer, norm(STEM_WIDTH), nn.ReLU()])
            channels = STEM_WIDTH
        shrunk = 2 if stem else 1
        self.proj = nn.Conv2d(channels, width, patch // shrunk, stride // shrunk, bias=bias)

    def forward(self, pixels: Tensor) -> Tensor:
        """(N, patches, D)"""
        return self.proj(self.conv(pixels)).flatten(2).mT
