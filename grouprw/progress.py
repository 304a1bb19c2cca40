"""What the first process shows while it works."""

from collections.abc import Iterable

from tqdm import tqdm

from grouprw.hardware import rank


def progress[T](items: Iterable[T], what: str, total: int | None = None) -> Iterable[T]:
    """Show the first process's progress, once the work has lasted long enough to wonder about."""
    return tqdm(items, what, total, leave=False, delay=2, mininterval=1, disable=rank() > 0)


def say(text: str) -> None:
    # Lightning knows a process's rank from its environment, before the processes have joined. It is slow to import.
    from lightning.pytorch.utilities import rank_zero_only

    rank_zero_only(print)(text, flush=True)
