"""Fitting a file's weights to a backbone: its stride, its positions, and every tensor accounted for."""

import inspect
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from timm.models import VisionTransformer
from torch import Tensor

from grouprw.data.crops import Size
from grouprw.errors import InputError
from grouprw.models.encoders.backbones import AFTER_FEATURES, patch_of, resampled
from grouprw.models.encoders.settings import TimmSettings
from grouprw.models.encoders.stems import grid_of
from grouprw.models.encoders.weight_files import WeightFile

USUAL_SIZES = ((256, 128), (384, 128), (384, 192), (256, 256), (224, 224))
OVERLAPPING = 12
"""The stride of TransReID's and CLIP-ReID's overlapping patches."""


class Geometry(NamedTuple):
    """How a file's position embedding was laid out."""

    grid: Size
    stride: int


def geometry_of(file: WeightFile, backbone: Any, settings: TimmSettings, size: Size) -> Geometry | None:
    """A file records only how many positions it has, so the likeliest size and stride that give that many are taken."""
    patch, own = patch_of(backbone), getattr(backbone, "pos_embed", None)
    if patch is None or own is None or file.positions is None:
        return None
    count = file.positions.shape[1] - (own.shape[1] - math.prod(backbone.patch_embed.grid_size))
    square = (math.isqrt(max(count, 1)) * patch,) * 2
    sizes = [settings.weights_size] if settings.weights_size else [size, *USUAL_SIZES, square]
    overlaps = isinstance(backbone, VisionTransformer) and file.variant != "ics"
    usual = [stride for stride in (settings.stride, patch, OVERLAPPING if overlaps else None) if stride]
    for strides in (usual, range(patch - 1, patch // 2 - 1, -1) if overlaps else []):
        for each, stride in ((each, stride) for each in sizes for stride in strides if stride <= patch):
            if math.prod(grid := grid_of(each, patch, stride)) == count:
                return Geometry(grid, stride)
    raise InputError(
        f"model.encoder.weights: {file.path} has {count} positions, which {patch}-pixel patches give neither at"
        f" {list(sizes[0])} nor at a usual size. Give the size that it was trained at as model.encoder.weights_size"
    )


def load_weights(backbone: Any, file: WeightFile, geometry: Geometry | None) -> list[str]:
    """Returns the names of the file's tensors that were left out."""
    tensors, wanted = _in_timm_names(backbone, file), backbone.state_dict()
    if geometry and file.positions is not None:
        tensors["pos_embed"] = resampled(file.positions, geometry.grid, backbone.patch_embed.grid_size)
    used = {name for name in wanted if not name.startswith(AFTER_FEATURES)}
    layers = {name.split(".")[0] for name in used}
    faults = {
        "lacks": [name for name in used - tensors.keys() if "num_batches_tracked" not in name],
        "has another shape for": [
            f"{name} ({list(tensors[name].shape)}, not {list(wanted[name].shape)})"
            for name in used & tensors.keys()
            if tensors[name].shape != wanted[name].shape
        ],
        "has layers that the backbone lacks:": [
            name
            for name in tensors.keys() - wanted.keys() - dict(backbone.named_buffers()).keys()
            if name.split(".")[0] in {*layers, "norm_pre", "reg_token"}
        ],
    }
    if found := [f"it {fault} {_some(names)}" for fault, names in faults.items() if names]:
        raise InputError(
            f"model.encoder.weights: {file.path} does not fit the backbone: {'; '.join(found)}. Set"
            " model.encoder.backbone to the architecture that the file was trained with"
        )
    backbone.load_state_dict(wanted | {name: tensors[name] for name in used & tensors.keys()})
    return [file.prefix + name for name in tensors if name not in used] + file.others


def _in_timm_names(backbone: Any, file: WeightFile) -> dict[str, Tensor]:
    """Each of timm's families converts its authors' names, and resizes its own tables of relative positions."""
    tensors = {
        name: tensor for name, tensor in file.tensors.items() if name not in ("pos_embed", "positional_embedding")
    }
    if file.variant == "clip":
        tensors = {f"visual.{name}": tensor for name, tensor in tensors.items()}
    elif isinstance(backbone, VisionTransformer):
        return tensors
    convert = getattr(inspect.getmodule(type(backbone)), "checkpoint_filter_fn", None)
    if patch_of(backbone) is None and "pos_embed" in file.tensors:
        tensors["pos_embed"] = file.tensors["pos_embed"]
    try:
        return dict(convert(tensors, backbone)) if convert else tensors
    except AttributeError, LookupError, AssertionError, RuntimeError, ValueError:  # the file is of another family
        return tensors


def _some(names: Iterable[str], shown: int = 3) -> str:
    names = sorted(names)
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")


def report(
    file: WeightFile, geometry: Geometry | None, left_out: list[str], mean: list[float], std: list[float]
) -> str:
    """What was taken from the file, and which of its layers were not."""
    facts = [f"mean {mean} and deviation {std}"]
    if geometry:
        facts.append(f"{geometry.grid[0]} x {geometry.grid[1]} positions at a stride of {geometry.stride}")
    inside = file.prefix.count(".") + 1
    layers = {".".join(name.split(".")[: inside if name.startswith(file.prefix) else 1]) for name in left_out}
    return f"Loaded {file.path}, with {', '.join(facts)}. Left out: {', '.join(sorted(layers)) or 'nothing'}"
