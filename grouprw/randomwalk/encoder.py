"""The person encoder: a timm backbone, the depth token and P stripes."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import timm
import torch
import torch.nn.functional as F
from timm.models import VisionTransformer
from torch import Tensor, nn

from grouprw.errors import InputError
from grouprw.randomwalk.settings import EncoderSettings
from grouprw.scene.predictor import loading


def _backbone(settings: EncoderSettings, pretrained: bool) -> Any:
    name = settings.backbone
    if not timm.is_model(name):
        raise InputError(f"model.encoder.backbone: timm has no model named {name}")
    try:
        fixed = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
    except RuntimeError as error:
        raise InputError(f"model.encoder.backbone: {error}") from None
    options: dict[str, object] = {"img_size": settings.size} if fixed else {}
    if not name.startswith("densenet"):  # which has no residual path to drop
        options["drop_path_rate"] = settings.drop_path
    with loading(name):
        return timm.create_model(name, pretrained=pretrained, num_classes=0, **options)


class PersonEncoder(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, settings: EncoderSettings, pretrained: bool) -> None:
        super().__init__()
        self.parts = settings.parts
        self.backbone = backbone = _backbone(settings, pretrained)
        self.has_tokens = isinstance(backbone, VisionTransformer)
        self.width: int = backbone.num_features
        if self.has_tokens and any(s % p for s, p in zip(settings.size, backbone.patch_embed.patch_size, strict=True)):
            raise InputError(
                f"model.encoder.size: {settings.backbone} would ignore the edge of {list(settings.size)}; use multiples"
                f" of {backbone.patch_embed.patch_size[0]}"
            )
        # Pooling layers that come after `forward_features` would be trainable but unused, which DDP refuses.
        for name in ("head", "fc_norm", "attn_pool"):
            if isinstance(layer := getattr(backbone, name, None), nn.Module):
                layer.requires_grad_(False)
        backbone.set_grad_checkpointing(settings.checkpointing)
        for name in ("mean", "std"):
            self.register_buffer(name, 255 * torch.tensor(backbone.pretrained_cfg[name]))
        self.depth_token = None
        if settings.depth_token:
            self.depth_token = nn.Sequential(nn.Linear(1, 32), nn.GELU(), last := nn.Linear(32, self.width))
            nn.init.normal_(last.weight, std=1e-3)
            nn.init.zeros_(last.bias)

    def train(self, mode: bool = True) -> Self:
        """A backbone's batch statistics stay frozen: taken on each device, they would depend on how many there are."""
        super().train(mode)
        for module in self.backbone.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.eval()
            # On a CPU the fused kernel's backward pass takes several times as long as the plain one's.
            if mode and hasattr(module, "fused_attn") and self.mean.device.type == "cpu":
                module.fused_attn = False
        return self

    def forward(self, crops: Tensor, nearness: Tensor) -> Tensor:
        """(N, 1 + P, D), the whole person, then stripes from the top, of `crops` (N, H, W, 3) and `nearness` (N,)."""
        pixels = ((crops - self.mean) / self.std).permute(0, 3, 1, 2)
        depth = self.depth_token(nearness[:, None])[:, None] if self.depth_token else None
        if self.has_tokens:
            with self._appending(depth):
                tokens = self.backbone.forward_features(pixels).float()
            (high, wide), first = self.backbone.patch_embed.grid_size, self.backbone.num_prefix_tokens
            rows = tokens[:, first : first + high * wide].unflatten(1, (high, wide)).mean(2)
            return self._pool(tokens[:, 0] if self.backbone.has_class_token else rows.mean(1), rows)
        grid = self.backbone.forward_features(pixels).float()
        rows = grid.mean(2) if getattr(self.backbone, "output_fmt", "") == "NHWC" else grid.mean(3).mT
        parts = self._pool(rows.mean(1), rows)
        return parts if depth is None else parts + depth

    def _pool(self, whole: Tensor, rows: Tensor) -> Tensor:
        return torch.cat([whole[:, None], F.adaptive_avg_pool1d(rows.mT, self.parts).mT], 1)

    @contextmanager
    def _appending(self, token: Tensor | None) -> Iterator[None]:
        """Add `token` (N, 1, D) after the position embedding, which leaves pretrained weights as they are."""
        if token is None:
            yield
            return
        with self.backbone.norm_pre.register_forward_hook(lambda _, __, x: torch.cat([x, token.to(x.dtype)], 1)):
            yield
