"""Files that appear whole or not at all, and the content-keyed cache built from them."""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import batched
from pathlib import Path
from typing import IO

from grouprw.errors import InputError
from grouprw.partial_files import clear_partial_files, partial_for

_clear_once = cache(clear_partial_files)


@contextmanager
def together(paths: Sequence[Path]) -> Iterator[list[IO[bytes]]]:
    """Open files that take the places of `paths` only once all of them are complete and on disk."""
    partials = [partial_for(path) for path in paths]
    try:
        with ExitStack() as stack:
            for path in paths:
                path.parent.mkdir(parents=True, exist_ok=True)
                _clear_once(path.parent.absolute())
            files: list[IO[bytes]] = [stack.enter_context(partial.open("wb")) for partial in partials]
            yield files
            for file in files:
                file.flush()
                os.fsync(file.fileno())
        for partial, path in zip(partials, paths, strict=True):
            partial.replace(path)
    except OSError as error:
        if error.filename is None or str(error.filename).endswith(".partial"):
            error.filename = " and ".join(map(str, paths))
        raise
    finally:
        for partial in filter(os.path.exists, partials):
            partial.unlink()


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    with together([path]) as (file,):
        yield file


@contextmanager
def scratch_folder(path: Path) -> Iterator[Path]:
    """An empty folder beside `path`, in which to make what it will hold."""
    _clear_once(path.parent)
    (folder := partial_for(path)).mkdir(parents=True)
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def require_new(path: Path) -> Path:
    if path.exists():
        raise InputError(f"{path} exists and may hold your corrections; remove it, or choose another --out")
    return path


def write_together(contents: Mapping[Path, bytes | str]) -> None:
    with together(list(contents)) as files:
        for file, content in zip(files, contents.values(), strict=True):
            file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def write_text(path: Path, text: str) -> None:
    write_together({path: text})


def read_text(path: Path) -> str:
    """A user's file, in Unicode or as Windows saves it."""
    from bs4 import UnicodeDammit  # which `grouprw --help` need not wait for

    return UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252", "latin-1"]).unicode_markup or ""


def user_path(path: str | os.PathLike[str]) -> Path:
    """With ~ expanded, as no shell has done for a path in a file or in a program."""
    return Path(os.path.expanduser(path))  # noqa: PTH111  (which leaves alone a ~name that is nobody's)


def is_text(name: str) -> bool:
    """A file's name may be bytes that are not UTF-8."""
    return not re.search("[\ud800-\udfff]", name)


def safe_name(text: str) -> str:
    """Any text as the name of one visible folder."""
    return re.sub(r"[^\w-]+", "_", text)


def digest(*values: object) -> str:
    """A key for plain data."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def list_digest(items: Iterable[object]) -> str:
    """`digest(list(items))`, for more items than should be in memory together."""
    hashed = hashlib.sha256(b"[[")
    for number, some in enumerate(batched(items, 1000, strict=False)):
        hashed.update(b", " * bool(number) + json.dumps(some, sort_keys=True)[1:-1].encode())
    hashed.update(b"]]")
    return hashed.hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def folder_digest(folder: Path) -> str:
    return digest([file_digest(path) for path in sorted(folder.iterdir()) if path.is_file()])


def stamp(path: Path | str) -> list[int] | None:
    """Changes when the file does, without reading it. Its last entry is the time of that change, in nanoseconds."""
    try:
        status = os.stat(path)  # noqa: PTH116  (a Path takes longer to make than this call)
    except OSError, ValueError:
        return None
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def cache_folder(kind: str) -> Path:
    """Where results of one kind are kept: never in a dataset's folder, which may be read-only."""
    folder = user_path(os.environ.get("GROUPRW_CACHE") or "~/.cache/grouprw") / kind
    _clear_once(folder.absolute(), below=True)
    return folder
