"""The config: its schema, and how files, a checkpoint and overrides are layered into one."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, SerializeAsAny, ValidationError, create_model

from grouprw.data.settings import DataSettings
from grouprw.errors import InputError
from grouprw.run.methods import METHODS
from grouprw.settings import Settings

PACKAGE = Path(__file__).parents[1]
SHIPPED = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"
"""Inside an installed package, or beside it in a checkout."""

Layer = tuple[str, dict[str, Any]]
"""Where some keys come from, and their values by dotted name."""


class TrainerSettings(Settings):
    accelerator: Literal["auto", "cpu", "gpu"] = "auto"
    """What to compute on."""
    devices: PositiveInt | Literal["auto"] = "auto"
    """Processes on each node: all of its GPUs by default, or one on a CPU."""
    num_nodes: PositiveInt = 1
    """Nodes."""
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"
    """Of the backbone. `auto` takes bf16 where the device is fast at it."""
    max_steps: PositiveInt | None = None
    """Optimiser steps. Training lasts for the smaller of this and `max_epochs`."""
    max_epochs: PositiveInt | None = None
    """Passes over the training groups."""
    val_check_interval: PositiveInt = 1000
    """Steps between validations. The last step always has one."""
    checkpoint_interval: PositiveInt = 500
    """Steps between writes of last.ckpt."""
    log_every_n_steps: PositiveInt = 20
    """Steps between log entries, each of which averages them."""


class WandbSettings(Settings):
    mode: Literal["auto", "offline", "disabled"] = "auto"
    """`auto` is online when you are logged in, and offline otherwise."""
    project: str = "grouprw"
    """The W&B project."""
    pictures: bool = False
    """Send the figures too. They show people, and most datasets may not be passed on."""


class Config(Settings):
    method: str = "randomwalk"
    """Decides which keys `model` has."""
    name: Annotated[str, Field(min_length=1, max_length=100)] = "run"
    """The run's name on the leaderboard and in W&B. By default, the config file's."""
    seed: NonNegativeInt = 0
    """Of the initial weights, the batches and the augmentation."""
    run_dir: Path | None = None
    """The run's folder. By default under checkpoints/, named after the config, the data and the code."""
    init_from: Path | None = None
    """A checkpoint whose weights training starts from."""
    test_untrained: bool = False
    """Also score the test split before training, as a baseline."""
    data: DataSettings = DataSettings()
    model: SerializeAsAny[Settings] = Settings()
    trainer: TrainerSettings = TrainerSettings()
    wandb: WandbSettings = WandbSettings()

    def flat(self) -> dict[str, Any]:
        return flatten(self.model_dump(mode="json"))


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {f"{prefix}{key}": value}
    return flat


def schema(method: str) -> type[Config]:
    settings = METHODS[method].settings
    return create_model("Config", __base__=Config, model=(settings, settings()))


def keys_of(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, Any, str]]:
    """Every dotted key of a section, with its value and its help."""
    plain = section.model_dump(mode="json")
    for name, field in type(section).model_fields.items():
        if isinstance(value := getattr(section, name), BaseModel):
            yield from keys_of(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", plain[name], field.description or ""


def read_layer(name: str) -> Layer:
    """A config file, or a shipped config by its bare name."""
    shipped = (SHIPPED / name).with_suffix(".yaml") if Path(name).name == name else Path(name)
    path = Path(name) if Path(name).is_file() else shipped
    if not path.is_file():
        raise InputError(f"no config {name}; shipped: {', '.join(sorted(p.name for p in SHIPPED.glob('*.yaml')))}")
    try:
        with path.open("rb") as file:
            tree = yaml.safe_load(file)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold keys and their values")
    return str(path), {"name": path.stem} | flatten(tree)


def resolve(layers: Sequence[Layer]) -> Config:
    """One config from layers, each later key replacing an earlier one."""
    tree: dict[str, Any] = {}
    sources = {}
    for source, values in layers:
        for key, value in values.items():
            *sections, last = key.split(".")
            branch = tree
            for section in sections:
                if not isinstance(branch.get(section), dict):
                    branch[section] = {}
                branch = branch[section]
            branch[last], sources[key] = value, source
    method = str(tree.get("method", "randomwalk"))
    if method not in METHODS:
        raise InputError(f"{sources.get('method')}: method is {method!r}, not {' or '.join(METHODS)}")
    try:
        return schema(method).model_validate(tree)
    except ValidationError as errors:
        raise InputError(_explain(errors.errors()[0], sources, method)) from None


def _explain(error: Mapping[str, Any], sources: dict[str, str], method: str) -> str:
    place = ".".join(map(str, error["loc"])) + "."
    key = next(key for key in reversed(sources) if place.startswith(f"{key}.") or key.startswith(place))
    if error["type"] != "extra_forbidden":
        return f"{sources[key]}: {key} is {error['input']!r}: {error['msg']}"
    near = difflib.get_close_matches(key, [known for known, *_ in keys_of(schema(method)())], n=1)
    return f"{sources[key]}: unknown key {key}" + (f"; did you mean {near[0]}?" if near else "")


def over_checkpoint(path: Path, trained: Config, layers: Sequence[Layer]) -> list[Layer]:
    """`layers` on top of what a test inherits from the run that made a checkpoint: its model, and its dataset."""
    given = {key: value for _, values in layers for key, value in values.items()}
    inherited = ["seed", "data."]
    if given.get("method", trained.method) == trained.method:
        inherited += ["method", "name", "model.", "trainer.max_"]
    values = {key: value for key, value in trained.flat().items() if key.startswith(tuple(inherited))}
    if (root := given.get("data.root")) and Path(str(root)).resolve() != Path(values["data.root"] or "").resolve():
        del values["data.name"]
        if (Path(str(root)) / "groups.csv").is_file():
            values["data.format"] = "csv"
    return [(str(path), values), *layers]
