"""Which code is running: grouprw's, and the user's own."""

import ast
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec, resolve_name
from pathlib import Path

from grouprw.storage import digest, file_digest

LIBRARIES = ("grouprw", "lightning", "torch")
"""A config may name their classes, which are not the user's code."""


@cache
def code_version() -> str:
    """The release and a digest of the source, which tells edited copies apart, committed or not."""
    source = [file_digest(path) for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return f"{version('grouprw')}+{digest(source)[:8]}"


@cache
def source_digest(own: type) -> str | None:
    """Of the file that defines a class, and of the user's other files that it imports, however indirectly.

    It is taken once for each class, so it stays true of the code that was imported if the file is edited afterwards.
    """
    package, file = own.__module__.split(".")[0], getattr(sys.modules.get(own.__module__), "__file__", None)
    if package in LIBRARIES or not file or not Path(file).is_file():
        return None
    files, waiting = set[Path](), [(own.__module__, Path(file))]
    while waiting:
        module, path = waiting.pop()
        if path not in files:
            files.add(path)
            waiting += [found for name in _imports(module, path) for found in _own_files(name, package)]
    return digest(sorted(map(file_digest, files)))[:12]


def _imports(module: str, path: Path) -> Iterator[str]:
    """Every name in the file's import statements that could be a module, those inside functions too."""
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    with suppress(SyntaxError, ValueError, ImportError):  # a compiled module, or one that never runs
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                parent = resolve_name("." * node.level + (node.module or ""), package)
                yield from (f"{parent}.{alias.name}" for alias in node.names)


def _own_files(name: str, package: str) -> Iterator[tuple[str, Path]]:
    """The modules that importing `name` would run, unless they are an installed library other than `package`."""
    top, *inner = name.split(".")
    spec = None if top in LIBRARIES or top in sys.stdlib_module_names or top == "__main__" else find_spec(top)
    if spec is None:
        return
    installed = [sysconfig.get_path(kind) for kind in ("purelib", "platlib")]
    for place in map(Path, spec.submodule_search_locations or filter(None, [spec.origin])):
        if top != package and any(map(place.is_relative_to, installed)):
            continue
        for depth in range(len(inner) + 1):
            stem = place.joinpath(*inner[:depth])
            for path in (stem / "__init__.py", stem.with_suffix(".py")):
                if path.is_file():
                    yield ".".join([top, *inner[:depth]]), path
