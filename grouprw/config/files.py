"""Config files, and values typed on the command line."""

import ast
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from grouprw.errors import InputError

PACKAGE = Path(__file__).parents[1]
SHIPPED = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"
"""Inside an installed package, or beside it in a checkout."""

ARGUMENTS = ("init_args", "backbone_args")
"""Sections that the schema knows nothing about, since a constructor takes them."""

Layer = tuple[str, dict[str, Any]]
"""Where some keys come from, and their values by dotted name."""


class _Loader(yaml.SafeLoader):
    """Reads 1e-4 as a number, as YAML 1.2 does, for the arguments that no schema converts."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def flatten(tree: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Values by dotted key. An argument of a constructor stays whole."""
    flat: dict[str, Any] = {}
    for key, value in tree.items():
        section = isinstance(value, dict) and not prefix.removesuffix(".").endswith(ARGUMENTS)
        flat |= flatten(value, f"{prefix}{key}.") if section else {f"{prefix}{key}": value}
    return flat


def read_layer(name: str) -> Layer:
    """A config file, or a shipped config by its bare name."""
    shipped = (SHIPPED / name).with_suffix(".yaml") if Path(name).name == name else Path(name)
    path = Path(name) if Path(name).is_file() else shipped
    if not path.is_file():
        raise InputError(f"no config {name}; shipped: {', '.join(sorted(p.name for p in SHIPPED.glob('*.yaml')))}")
    try:
        with path.open("rb") as file:
            tree = yaml.load(file, _Loader)
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(tree, dict):
        raise InputError(f"{path} must hold keys and their values")
    return str(path), {"name": path.stem} | flatten(tree)


class Word(str):
    """A value from the command line. It stays text for the schema to convert, so that a name may be 007."""

    def guess(self) -> Any:
        """The number, the numbers or the truth value that it spells, for a key whose type the schema does not know."""
        try:
            value = ast.literal_eval(self.capitalize() if self.lower() in ("true", "false") else self)
        except (ValueError, SyntaxError):
            return str(self)
        return list(value) if isinstance(value, tuple) else value if isinstance(value, int | float | str) else str(self)


def typed_value(key: str, text: str) -> Any:
    """A `Word`, unless the text is null, a list or a mapping."""
    if text not in ("null", "None") and not re.fullmatch(r"\[.*\]|\{.*:.*\}", text, re.S):
        return Word(text)
    try:
        return yaml.load(re.sub(r"\bNone\b", "null", text), _Loader)
    except yaml.YAMLError:
        raise InputError(f"command line: {key} is {text!r}, which is not a list or a mapping in YAML") from None
