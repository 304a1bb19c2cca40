"""Files that appear whole or not at all, and the content-keyed cache built from them."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def atomic(path: Path) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def safe_name(text: str) -> str:
    """Any text as the name of one visible folder."""
    return re.sub(r"[^\w-]+", "_", text)


def digest(*values: object) -> str:
    """A key for plain data."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def folder_digest(folder: Path) -> str:
    return digest([file_digest(path) for path in sorted(folder.iterdir()) if path.is_file()])


def stamp(path: Path | str) -> list[int] | None:
    """Changes when the file does, without reading it. Its last entry is the time of that change, in nanoseconds."""
    try:
        status = os.stat(path)  # noqa: PTH116  (a Path takes longer to make than this call)
    except (OSError, ValueError):
        return None
    return [status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns]


def cache_folder(kind: str) -> Path:
    """Where results of one kind are kept: never in a dataset's folder, which may be read-only."""
    return Path(os.environ.get("GROUPRW_CACHE") or Path.home() / ".cache" / "grouprw") / kind
