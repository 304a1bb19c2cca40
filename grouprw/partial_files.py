"""Files that are still being written, and clearing those that a killed process has left."""

import os
import re
import shutil
import socket
import time
import uuid
import zlib
from contextlib import suppress
from pathlib import Path

import psutil

NAME = re.compile(r"\..+\.(?:(?P<machine>[0-9a-f]+)-(?P<process>\d+)-)?[0-9a-f]+\.partial")
ABANDONED = 3600
"""Seconds without a write, after which a file is cleared whoever made it."""


def _machine() -> str:
    """The same wherever a process's number means the same: containers can share a host's name."""
    numbering = Path("/proc/self/ns/pid")
    return f"{zlib.crc32(f'{socket.gethostname()} {numbering.exists() and numbering.stat().st_ino}'.encode()):x}"


def partial_for(path: Path) -> Path:
    """A hidden name beside `path`, which says who is writing."""
    return path.with_name(f".{path.name}.{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")


def _has_ended(process: int) -> bool:
    try:
        return bool(psutil.Process(process).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def clear_partial_files(folder: Path, below: bool = False) -> None:
    for place, folders, files in os.walk(folder):
        for name in filter(None, map(NAME.fullmatch, folders + files)):
            path = Path(place, name[0])
            with suppress(OSError):  # another process was first, or it is another user's
                ended = name["machine"] == _machine() and _has_ended(int(name["process"]))
                if ended or path.stat().st_mtime < time.time() - ABANDONED:
                    shutil.rmtree(path) if path.is_dir() else path.unlink()
        if not below:
            return
