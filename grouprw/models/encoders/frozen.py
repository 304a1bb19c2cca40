"""A person's look with no training: a late layer of a frozen ViT, and colour, in stripes."""

from typing import Any

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from grouprw.data.crops import GREY
from grouprw.errors import InputError
from grouprw.models.encoders.backbones import architecture_of, create_backbone, patch_of, restride
from grouprw.models.encoders.histograms import CROP_SIZE, ColourHistograms
from grouprw.models.encoders.settings import TimmSettings
from grouprw.settings import Settings, Share

ROWS = 12
STRIPES = ROWS - 2
"""The top two rows make one stripe, and so do the bottom two, since they show little of a person."""
HIDDEN = 0.05
"""The weight that is left to a patch under the occlusion mask."""
SHARED_LOOK, SHARED_COLOUR = 0.6, 0.3
"""How much of the mean of a person's rows is taken from each, since it is mostly pose and light."""


class FrozenSettings(Settings):
    backbone: str = "vit_base_patch14_dinov2.lvd142m"
    """A timm ViT: its name, `hf-hub:OWNER/NAME` or `local-dir:FOLDER`."""
    pretrained: bool = True
    """Take its published weights. Without them, it is only a frame for a checkpoint to fill."""
    layers: PositiveInt = 10
    """The blocks that are run. The last ones know more of what a thing is than of what it looks like."""
    colour: Share = 0.42
    """The share of a cosine that comes from the colour histograms."""


class FrozenEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, size: tuple[int, int] = (168, 70), **settings: Any) -> None:
        super().__init__()
        self.size, self.settings = (size[0], size[1]), FrozenSettings(**settings)
        keys = TimmSettings(backbone=self.settings.backbone, drop_path=0)
        architecture, _ = architecture_of(keys)
        self.backbone = create_backbone(keys, architecture, self.size, self.settings.pretrained)
        if not patch_of(self.backbone) or self.settings.layers > len(self.backbone.blocks):
            raise InputError(f"model.encoder: {keys.backbone} is not a ViT with {self.settings.layers} blocks or more")
        self.standalone_args, self.needs_training = {"pretrained": False}, not self.settings.pretrained
        restride(self.backbone, keys, self.size)
        self.backbone.prune_intermediate_layers(list(range(self.settings.layers)))
        self.backbone.requires_grad_(False)
        self.histograms = ColourHistograms()
        self.feature_shape = STRIPES, self.backbone.num_features + self.histograms.feature_shape[1]
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(self.backbone.pretrained_cfg[name]))

    def forward(self, crops: Tensor, inverse_depth: Tensor | None = None) -> Tensor:
        """(N, 10, D) of `crops` (N, H, W, 3)."""
        smaller = F.interpolate(crops.permute(0, 3, 1, 2).float(), CROP_SIZE, mode="bilinear")
        colours = _stripes(self.histograms(smaller.round().byte().permute(0, 2, 3, 1)).mT, SHARED_COLOUR)
        looks = _stripes(self._rows(crops), SHARED_LOOK)
        return torch.cat([(1 - self.settings.colour) ** 0.5 * looks, self.settings.colour**0.5 * colours], -1)

    def _rows(self, crops: Tensor) -> Tensor:
        """(N, D, rows). Patches count less at the sides, where the background is, and under the occlusion mask."""
        pixels = ((crops - self.mean) / self.std).permute(0, 3, 1, 2)
        (patches,) = self.backbone.forward_intermediates(pixels, indices=1, norm=True, intermediates_only=True)
        columns = torch.linspace(-1, 1, 2 * patches.shape[3] + 1, device=crops.device)[1::2]
        visible = F.adaptive_avg_pool2d((crops != GREY).any(3)[:, None].float(), patches.shape[2:])
        return (patches.float() * (visible + HIDDEN) * torch.exp(-2 * columns**2)).sum(3)


def _stripes(rows: Tensor, shared: float) -> Tensor:
    """(N, 10, D) of unit length, from `rows` (N, D, any number)."""
    rows = F.normalize(F.adaptive_avg_pool1d(rows, ROWS).mT, dim=-1)
    head, body, feet = (rows - shared * rows.mean(1, keepdim=True)).split([2, ROWS - 4, 2], 1)
    return F.normalize(torch.cat([head.sum(1, keepdim=True), body, feet.sum(1, keepdim=True)], 1), dim=-1)
