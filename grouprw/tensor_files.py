"""Files that torch writes. It does not check the sums that it stores in them, so that is done here."""

import zipfile
import zlib
from pathlib import Path

import torch

from grouprw.errors import InputError
from grouprw.storage import atomic


def save_tensors(content: object, path: Path) -> None:
    """Whole or not at all."""
    with atomic(path) as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:  # as torch closes a file that it failed to write
            raise (error.__context__ if isinstance(error.__context__, OSError) else error) from None


def require_intact(path: Path) -> None:
    """Old files are no archives, and have no sums."""
    if not zipfile.is_zipfile(path):
        return
    try:
        with zipfile.ZipFile(path) as archive:
            damaged = any(entry.CRC for entry in archive.infolist()) and bool(archive.testzip())
    except zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError:
        damaged = True
    if damaged:
        raise InputError(f"{path} is damaged: it no longer holds what was written to it")
