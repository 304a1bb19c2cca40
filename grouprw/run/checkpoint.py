"""last.ckpt: Lightning's training state, and under the key `grouprw` all that is needed to rebuild the model."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import torch
from lightning.pytorch.plugins.io import TorchCheckpointIO

from grouprw.errors import InputError
from grouprw.retrieval.calibration import Calibration
from grouprw.retrieval.contract import Method, TrainedMethod
from grouprw.run.config import Config, resolve
from grouprw.run.methods import METHODS
from grouprw.storage import atomic

FORMAT = 1


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    config: Config
    step: int
    weights: dict[str, torch.Tensor]
    dataset: str
    seen: frozenset[str]
    """Keys of the views that the weights were trained on, by this run or one that it started from."""
    calibration: Calibration | None


def record(config: Config, dataset: str, seen: frozenset[str], calibration: Calibration | None) -> dict[str, Any]:
    """What a checkpoint holds beside Lightning's state, as plain data."""
    fitted = calibration._asdict() if calibration else None
    plain = config.flat() | {"data.root": config.data.root and str(config.data.root.absolute())}
    return {"format": FORMAT, "config": plain, "dataset": dataset, "seen": sorted(seen), "calibration": fitted}


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"no checkpoint file {path}")
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path} holds more than tensors and plain data, so it is not loaded") from None
    except (RuntimeError, OSError, EOFError, ValueError):
        raise InputError(f"{path} is not a checkpoint, or is truncated") from None
    try:
        ours = stored["grouprw"] if isinstance(stored, dict) else {}
        if ours["format"] > FORMAT:
            raise InputError(f"{path} has format {ours['format']}, from a newer grouprw; this one reads {FORMAT}")
        return Checkpoint(
            path,
            resolve([(str(path), ours["config"])]),
            stored["global_step"],
            {name: tensor for name, tensor in stored["state_dict"].items() if not name.startswith("classifier")},
            ours["dataset"],
            frozenset(ours["seen"]),
            Calibration(**ours["calibration"]) if ours["calibration"] else None,
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{path} is not a grouprw checkpoint: it lacks {error}") from None


def restore(config: Config, checkpoint: Checkpoint) -> TrainedMethod:
    """The config's model with the checkpoint's weights. It needs no model hub."""
    method = METHODS[config.method].load()(config.model, pretrained=False)
    wanted = {name: tuple(tensor.shape) for name, tensor in method.state_dict().items()}
    stored = {name: tuple(tensor.shape) for name, tensor in checkpoint.weights.items()}
    if wanted != stored:
        ours, theirs = config.flat(), checkpoint.config.flat()
        keys = [key for key in ours if key.startswith("model.") and ours[key] != theirs.get(key)]
        causes = [f"{key} is {ours[key]}, but {theirs.get(key)} in the checkpoint" for key in keys]
        name = min(name for name in wanted | stored if wanted.get(name) != stored.get(name))
        raise InputError(
            f"{checkpoint.path} does not fit the model: {name} has shape {stored.get(name)}, not {wanted.get(name)}"
            + "".join(f"\n  {cause}" for cause in causes)
        )
    method.load_state_dict(checkpoint.weights)
    return cast(TrainedMethod, method)


def method_for_test(config: Config, checkpoint: Checkpoint | None) -> Method:
    """A trained method from its checkpoint, or an untrained one, on the checkpoint's features if there is one."""
    entry = METHODS[config.method]
    if not entry.trained:
        encoder = restore(checkpoint.config, checkpoint) if checkpoint else None
        return cast(Method, entry.load()(config.model, encoder)).eval()
    if checkpoint is None:
        raise InputError(f"the method {config.method} has to be trained before it is tested: give --ckpt FILE")
    return restore(config, checkpoint).eval()


class AtomicCheckpointIO(TorchCheckpointIO):
    """A kill or a full disk in mid-write leaves the previous checkpoint whole."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        try:
            with atomic(Path(path)) as file:
                torch.save(checkpoint, file)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as either
            cause = error if isinstance(error, OSError) else error.__context__ or error
            raise InputError(
                f"{path} cannot be written ({cause}). An earlier one is still whole: make room and run the same"
                " command to resume"
            ) from None
