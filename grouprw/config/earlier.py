"""What was stored before a key existed, or under another default, means what it meant then."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from grouprw.config.files import Layer
from grouprw.config.schema import Config

ADDED: dict[str, dict[str, Any]] = {
    "data.val_share": {"data.link_people": False},
    "data.augment.flip": {"data.augment.gamma": 0.0, "data.augment.blur": 0.0},
    "model.encoder.parts": {"model.encoder.mirror": False},
    "model.matcher.rounds": {
        "model.matcher.attention": "features",
        "model.matcher.saturation": False,
        "model.matcher.weigh_parts": True,
    },
    "model.loss.noise": {
        "model.loss.camera_noise": 0.0,
        "model.loss.contrast": 1.0,
        "model.loss.scatter": 0.0,
        "model.loss.memory": 0,
    },
    "model.optimiser.head_lr": {"model.optimiser.head_betas": [0.9, 0.999]},
    "model.threshold": {"model.centred": False},
}
"""For an older key of each section, the keys that have come since, with the values that leave a run as it was."""
CHANGED = ("model.encoder.whitening", "model.encoder.depth_token", "model.matcher.selection", "model.matcher.rounds")
"""Keys whose default changed at the same time."""


def with_added_keys(stored: Mapping[str, Any]) -> dict[str, Any]:
    """All the keys of a stored run, by dotted name, and those that it is too old to have."""
    added = {key: value for older, keys in ADDED.items() if older in stored for key, value in keys.items()}
    return added | dict(stored)


def without_added_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys as an earlier release would have written the same run, so that both count as one."""
    unchanged = {key: value for added in ADDED.values() for key, value in added.items()}
    return {key: value for key, value in keys.items() if key not in unchanged or value != unchanged[key]}


def earlier_defaults(config: Config) -> Sequence[Layer]:
    """The defaults of the run in `run_dir`, if an earlier release started it, to go under the layers that resume it."""
    if config.run_dir is None:
        return []
    with suppress(OSError, ValueError, LookupError, TypeError):  # the run's folder reports its own faults
        stored = json.loads((config.run_dir / "run.json").read_bytes())["identity"]
        added = [key for keys in ADDED.values() for key in keys]
        if not any(key in stored for key in added):
            keys = with_added_keys(stored)
            wanted = {*added, *CHANGED} & keys.keys() & config.flat().keys()
            return [(str(config.run_dir), {key: keys[key] for key in sorted(wanted)})]
    return []
