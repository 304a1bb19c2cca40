"""Progress bars."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

from grouprw.hardware import rank

T = TypeVar("T")


def progress(items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]:
    """Show the first process's progress, once the work has lasted long enough to wonder about."""
    return tqdm(items, what, total, leave=False, delay=2, mininterval=1, disable=rank() > 0)
