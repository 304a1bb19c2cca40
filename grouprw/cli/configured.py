"""Commands that take a config, and any of its keys as options."""

import argparse
import json
from collections.abc import Callable
from typing import Any

import yaml

from grouprw.errors import InputError
from grouprw.run.config import Layer, flatten, keys_of, read_layer, schema
from grouprw.run.methods import METHODS

Command = Callable[[argparse.Namespace], None]


def add_command(commands: Any, name: str, command: Command, **options: Any) -> argparse.ArgumentParser:
    """The first line of the command's docstring is its help."""
    text = command.__doc__ or ""
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=text.splitlines()[0], description=text, allow_abbrev=False, **options
    )
    parser.set_defaults(command=command)
    return parser


def add_configured(commands: Any, name: str, command: Command) -> argparse.ArgumentParser:
    epilog = "Any config key can follow as an option, such as --data.root DIR. `grouprw keys` lists them."
    parser = add_command(commands, name, command, epilog=epilog)
    parser.add_argument(
        "--config", action="append", default=[], help="a YAML file or a shipped config; may be repeated"
    )
    return parser


def layers_of(options: argparse.Namespace) -> list[Layer]:
    """The config files, then the overrides: `--key value`, `--key=value` or `key value`."""
    overrides, words = {}, iter(options.overrides)
    for word in words:
        key, joined, text = word.removeprefix("--").partition("=")
        if not joined and ((text := next(words, "--")).startswith("--")):
            raise InputError(f"{word} needs a value")
        overrides[key] = _value(key, text)
    return [*map(read_layer, options.config), ("command line", flatten(overrides))]


def _value(key: str, text: str) -> Any:
    """Text stays text, for the schema to convert, unless it is null or a list."""
    if text not in ("null", "None") and not (text.startswith("[") and text.endswith("]")):
        return text
    try:
        return yaml.safe_load(text.replace("None", "null"))
    except yaml.YAMLError:
        raise InputError(f"command line: {key} is {text!r}, which is not a list") from None


def keys(_: argparse.Namespace) -> None:
    """List every config key with its default, as Markdown."""
    described = {method: list(keys_of(schema(method)())) for method in METHODS}
    sections = {"Every run": [key for key in described["randomwalk"] if not key[0].startswith("model.")]}
    sections |= {
        f"`method: {m}`": [key for key in all_ if key[0].startswith("model.")] for m, all_ in described.items()
    }
    for title, section in sections.items():
        print(f"### {title}\n\n| key | default | meaning |\n|---|---|---|")
        for key, default, meaning in section:
            print(f"| `{key}` | `{json.dumps(default).strip(chr(34))}` | {meaning} |")
        print()
