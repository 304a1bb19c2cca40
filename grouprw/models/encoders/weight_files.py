"""Reading the backbone out of a person re-identification checkpoint, or out of a timm model's file."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from grouprw.errors import InputError
from grouprw.tensor_files import require_intact

WRAPPERS = ("teacher", "state_dict", "model")
PREFIXES = ("base.", "backbone.", "image_encoder.")
"""Where TransReID, the pre-training of TransReID-SSL and PersonViT, and CLIP-ReID keep their backbones."""
BOOKKEEPING = ("argparse.Namespace", "numpy.dtype", "numpy.core.multiarray.scalar", "numpy._core.multiarray.scalar")
"""Self-supervised training saves its options and its learning rates as these."""


class _Ignored:
    """Takes the place of bookkeeping, so that nothing in the file is run."""

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, _: object) -> None:
        pass


@dataclass(frozen=True)
class WeightFile:
    path: Path
    tensors: dict[str, Tensor]
    """The backbone's, without `prefix`."""
    prefix: str
    others: list[str]
    """Names of the tensors outside the backbone."""

    @property
    def variant(self) -> Literal["ics", "clip"] | None:
        if "patch_embed.conv.1.IN.weight" in self.tensors:
            return "ics"
        return "clip" if "class_embedding" in self.tensors else None

    @property
    def positions(self) -> Tensor | None:
        """(1, tokens, D)"""
        found = self.tensors.get("pos_embed", self.tensors.get("positional_embedding"))
        return found.reshape(1, -1, found.shape[-1]) if found is not None and found.ndim in (2, 3) else None


def read_weights(path: Path) -> WeightFile:
    stored = _load(path)
    while isinstance(stored, dict) and (inner := [key for key in WRAPPERS if isinstance(stored.get(key), dict)]):
        stored = stored[inner[0]]
    named = stored.items() if isinstance(stored, dict) else ()
    tensors = {str(name).removeprefix("module."): tensor for name, tensor in named if isinstance(tensor, Tensor)}
    if not tensors:
        raise InputError(f"model.encoder.weights: {path} holds no named tensors, alone or under {', '.join(WRAPPERS)}")
    prefix = next((prefix for prefix in PREFIXES if any(name.startswith(prefix) for name in tensors)), "")
    inside = {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
    return WeightFile(path, inside, prefix, [name for name in tensors if not name.startswith(prefix)])


def _load(path: Path) -> Any:
    if not path.is_file():
        raise InputError(f"model.encoder.weights: there is no file {path}")
    try:
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        require_intact(path)
        with torch.serialization.safe_globals([(_Ignored, name) for name in BOOKKEEPING]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(
            f"model.encoder.weights: {path} is not a file of tensors and plain data alone, so it is not loaded"
        ) from None
    except SafetensorError, RuntimeError, EOFError, ValueError, LookupError, OSError:
        raise InputError(f"model.encoder.weights: {path} is not a file of weights, or is truncated") from None
