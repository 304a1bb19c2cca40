"""Several runs from one command: random halves and ablations."""

from collections.abc import Sequence
from pathlib import Path

from grouprw.config.files import Layer
from grouprw.config.layers import over_checkpoint, resolve, resolve_run
from grouprw.config.schema import Config
from grouprw.errors import InputError, ModelUnavailable
from grouprw.runs.ablations import ABLATIONS, Overrides
from grouprw.runs.run import test, train
from grouprw.storage import safe_name
from grouprw.training.checkpoint import Checkpoint, read_checkpoint


def configure(layers: Sequence[Layer], source: str | None) -> tuple[Config, Checkpoint | None]:
    """The config of a test, and its checkpoint."""
    if source is None:
        return resolve_run(layers), None
    checkpoint = read_checkpoint(source)
    return resolve_run(over_checkpoint(checkpoint.name, checkpoint.record.config, layers)), checkpoint


def _run(layers: Sequence[Layer], label: str, overrides: Overrides, trust: frozenset[str], source: str | None) -> Path:
    """One of a series, unless it has finished. A given run_dir holds a folder for each."""
    if parent := resolve(layers).run_dir:
        overrides = overrides | {"run_dir": parent / safe_name(label)}
    config, checkpoint = configure([*layers, (label, overrides)], source)
    if not config.trains:
        return test(config, checkpoint, trust, again=False).path
    if checkpoint:
        raise InputError("this ablation trains its own models, and takes no --ckpt")
    return train(config, trust, again=False).path


def halves(layers: Sequence[Layer], trials: int, trust: frozenset[str]) -> list[Path]:
    keys = [{"data.protocol": "halves", "data.trial": trial} for trial in range(trials)]
    return [_run(layers, f"trial {trial}", keys[trial], trust, None) for trial in range(trials)]


def ablate(layers: Sequence[Layer], table: str, trust: frozenset[str], checkpoint: str | None) -> list[Path]:
    """A row that equals the config as it stands is the config's own run, which the tables share."""
    base, folders = resolve(layers), []
    for label, overrides in ABLATIONS[table].items():
        changed = resolve([*layers, (f"ablation {table}", overrides)]).flat() != base.flat()
        named = overrides | {"name": f"{base.name}: {label}"} if changed else {}
        try:
            folders.append(_run(layers, label if changed else base.name, named, trust, checkpoint))
        except ModelUnavailable as error:
            print(f"{label} was not run: {error}")
    return folders
