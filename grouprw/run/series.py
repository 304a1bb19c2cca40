"""Several runs from one command: random halves and ablations."""

from collections.abc import Sequence
from pathlib import Path

from grouprw.errors import InputError, ModelUnavailable
from grouprw.run.ablations import ABLATIONS, Overrides
from grouprw.run.checkpoint import Checkpoint, read_checkpoint
from grouprw.run.config import Config, Layer, over_checkpoint, resolve
from grouprw.run.job import test
from grouprw.run.methods import METHODS
from grouprw.run.training import train
from grouprw.storage import safe_name


def configure(layers: Sequence[Layer], path: Path | None) -> tuple[Config, Checkpoint | None]:
    """The config of a test, and its checkpoint."""
    if path is None:
        return resolve(layers), None
    checkpoint = read_checkpoint(path)
    return resolve(over_checkpoint(path, checkpoint.config, layers)), checkpoint


def _run(layers: Sequence[Layer], label: str, overrides: Overrides, path: Path | None = None) -> Path:
    """One of a series, unless it has finished. A given run_dir holds a folder for each."""
    if parent := resolve(layers).run_dir:
        overrides = overrides | {"run_dir": parent / safe_name(label)}
    config, checkpoint = configure([*layers, (label, overrides)], path)
    if not METHODS[config.method].trained:
        return test(config, checkpoint, again=False).path
    if checkpoint:
        raise InputError("this ablation trains its own models, and takes no --ckpt")
    return train(config, again=False).path


def halves(layers: Sequence[Layer], trials: int) -> list[Path]:
    return [_run(layers, f"trial {n}", {"data.protocol": "halves", "data.trial": n}) for n in range(trials)]


def ablate(layers: Sequence[Layer], table: str, checkpoint: Path | None) -> list[Path]:
    """A row that equals the config as it stands is the config's own run, which the tables share."""
    base, folders = resolve(layers), []
    for label, overrides in ABLATIONS[table].items():
        changed = resolve([*layers, (f"ablation {table}", overrides)]).flat() != base.flat()
        named = overrides | {"name": f"{base.name}: {label}"} if changed else {}
        try:
            folders.append(_run(layers, label if changed else base.name, named, checkpoint))
        except ModelUnavailable as error:
            print(f"{label} was not run: {error}")
    return folders
