"""Building the classes that a config names by `class_path`, and no others."""

import inspect
import os
import sys
from annotationlib import Format
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from grouprw import BUILT_IN
from grouprw.errors import InputError

type Trust = frozenset[str] | None
"""The modules and class paths that the user has named, or None where every path comes from the user."""


def trusting(names: str | Iterable[str]) -> frozenset[str]:
    return frozenset([names] if isinstance(names, str) else names)


def class_paths_in(value: Any) -> Iterator[str]:
    """Every class path in some plain data, at any depth."""
    if isinstance(value, Mapping):
        if isinstance(path := value.get("class_path"), str):
            yield path
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from class_paths_in(item)


def load_class(path: str, key: str, trust: Trust = None) -> Any:
    """Import what `path` names. `key` is where the config holds it."""
    module, _, name = path.rpartition(".")
    if not module or not all(part.isidentifier() for part in path.split(".")):
        raise InputError(f"{key}: {path!r} is not a class path. Write MODULE.CLASS, such as mine.Mean for mine.py")
    named = trust is None or path in trust or (module == "grouprw" and name in BUILT_IN)
    if not named and module not in (trust or ()):
        raise InputError(
            f"{key}: the checkpoint names {path}, and importing the module {module} would run its code. If you trust"
            f' it, pass --trust {module}, or trust="{module}" in Python'
        )
    found = getattr(_import(module, key), name, None)
    if not callable(found):
        raise InputError(f"{key}: the module {module} has no class {name}")
    # A module also holds whatever it has imported, such as subprocess.Popen.
    if not named and (module == "grouprw" or str(found.__module__).split(".")[0] != module.split(".")[0]):
        raise InputError(
            f"{key}: the checkpoint names {path}, which {module} does not define but takes from {found.__module__}."
            f" If you trust that too, pass --trust {path}"
        )
    return found


def _import(module: str, key: str) -> Any:
    if module not in sys.modules:
        if module.split(".")[0] not in sys.modules and (here := os.fspath(Path.cwd())) not in sys.path:
            sys.path.insert(0, here)
        invalidate_caches()
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):
            raise  # the user's module fails to import something, and the traceback shows where
        raise InputError(f"{key}: there is no module {module}, in the working directory or installed") from None


def signature_of(maker: Callable[..., Any]) -> inspect.Signature:
    """It leaves the annotations unevaluated, since they may name what is imported only for a type checker."""
    return inspect.signature(maker, annotation_format=Format.STRING)


def parameters_of(maker: Callable[..., Any]) -> set[str]:
    """The named parameters of a class, and of the parents that it hands `**kwargs` to."""
    makers = [vars(each)["__init__"] for each in inspect.getmro(maker) if "__init__" in vars(each)]  # type: ignore[arg-type]
    names: set[str] = set()
    for each in makers:
        parameters = list(signature_of(each).parameters.values())[1:]
        names |= {p.name for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
        if all(p.kind != p.VAR_KEYWORD for p in parameters):
            break
    return names


def build_nested(value: Any, key: str, trust: Trust = None) -> Any:
    """Plain data, with an object in the place of each `class_path` and its `init_args`."""
    if isinstance(value, list):
        return [build_nested(item, key, trust) for item in value]
    if not isinstance(value, dict):
        return value
    if "class_path" not in value:
        return {name: build_nested(item, f"{key}.{name}", trust) for name, item in value.items()}
    if unknown := value.keys() - {"class_path", "init_args"}:
        raise InputError(f"{key}: {min(unknown)} belongs under init_args, beside class_path")
    return build(str(value["class_path"]), value.get("init_args") or {}, key, trust)


def build(path: str, init_args: Mapping[str, Any], key: str, trust: Trust = None, **offered: Any) -> Any:
    """An object of the class at `path`. Its constructor also gets those of the `offered` arguments that it names."""
    maker = load_class(path, key, trust)
    if not inspect.isclass(maker):
        raise InputError(f"{key}: {path} is not a class")
    arguments = {name: value for name, value in offered.items() if name in parameters_of(maker)}
    arguments |= build_nested(dict(init_args), f"{key}.init_args", trust)
    check_arguments(maker, path, key, **arguments)
    try:
        return maker(**arguments)
    except ValidationError as errors:
        error = errors.errors()[0]
        raise InputError(f"{key}: {path} cannot take {error['loc'][0]}={error['input']!r}: {error['msg']}") from None
    except TypeError as error:  # a parent class refuses what the constructor has handed on
        if init_args.keys() <= parameters_of(maker):
            raise
        raise InputError(f"{key}: {path} does not fit its init_args: {error}") from None


def check_arguments(maker: Callable[..., Any], path: str, key: str, /, *positional: Any, **named: Any) -> None:
    try:
        signature_of(maker).bind(*positional, **named)
    except TypeError as error:
        raise InputError(f"{key}: {path} does not fit its init_args: {error}") from None
