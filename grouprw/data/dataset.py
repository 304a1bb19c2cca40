"""From a dataset's folder to verified training, validation and test views under one protocol."""

import gc
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from grouprw.class_paths import Trust
from grouprw.data.checked import check
from grouprw.data.readers.csg import read_csg
from grouprw.data.readers.own import read_with
from grouprw.data.readers.road import read_duke, read_road
from grouprw.data.readers.table import read_table
from grouprw.data.settings import DataSettings
from grouprw.data.synthetic.demo import demo_folder
from grouprw.data.view import View
from grouprw.errors import InputError

MISSING = """no groups.csv in {root}
It lists one person box a row, with the columns image, group, x1, y1, x2, y2 and paths relative to itself:
  {root}/groups.csv
  {root}/images/...
`grouprw detect` writes one from a folder per group, and `grouprw compose` from a folder of person crops."""


def _table_in(root: Path) -> Path:
    return root if root.is_file() else root / "groups.csv"


def read_csv(root: Path) -> list[View]:
    if not (path := _table_in(root)).is_file():
        raise InputError(MISSING.format(root=root))
    return read_table(path)


READERS: dict[str, Callable[[Path], list[View]]] = {
    "csv": read_csv,
    "demo": read_csv,
    "csg": read_csg,
    "road": read_road,
    "duke": read_duke,
}
NAMES = {"csg": "CSG", "road": "Road Group", "duke": "DukeMTMC Group"}


@dataclass(frozen=True)
class Dataset:
    name: str
    protocol: str
    fingerprint: str
    train: list[View]
    val: list[View]
    test: list[View]

    def keys(self, split: str) -> frozenset[str]:
        """Short digests of a split's views, by which a checkpoint remembers what it was trained on."""
        return frozenset(view.key[:12] for view in getattr(self, split))

    def require_unseen(self, seen: frozenset[str]) -> None:
        """Refuse a test split that holds views with these keys."""
        if common := seen & self.keys("test"):
            raise InputError(
                f"the checkpoint was trained on {len(common)} of these {len(self.test)} test views; keep the"
                " data.protocol and data.trial that it was trained with"
            )


@contextmanager
def _without_collecting() -> Iterator[None]:
    """A large dataset is millions of objects and no cycle, which the garbage collector would search again and again."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


@_without_collecting()
def load_dataset(settings: DataSettings, trust: Trust = None) -> Dataset:
    root = settings.root or (demo_folder() if settings.format == "demo" else None)
    if root is None:
        raise InputError(MISSING.format(root="DIR").replace("no groups.csv in", "give the dataset with --data.root"))
    if settings.reader:
        views, fingerprint = check(root, partial(read_with, settings.reader, root, trust), None)
    else:
        read = READERS[settings.format]
        views, fingerprint = check(root, partial(read, root), _table_in(root) if read is read_csv else None)
    halves = settings.protocol == "halves" or not any(view.split for view in views)
    views = _halves(views, settings.trial) if halves else _check_split(views)
    train, val, test = ([view for view in views if view.split == split] for split in ("train", "val", "test"))
    if not val:
        train, val = _hold_out(train, settings.val_share)
    protocol = "halves" if halves else "default"
    if settings.protocol == "labelled":
        protocol = "halves, labelled" if halves else "labelled"
        test = [view.with_members(m for m in view.members if m.person) for view in test if any(view.people)]
    unnamed = f"{root.resolve().name} ({fingerprint[:6]})" if settings.root else "Demo"
    name = settings.name or (unnamed if settings.reader else NAMES.get(settings.format, unnamed))
    return Dataset(name, protocol, fingerprint, train, val, test)


def _draw(groups: Iterable[str], count: int, seed: int) -> set[str]:
    return set(np.random.default_rng(seed).permutation(sorted(groups))[:count].tolist())


def repeated_groups(views: Iterable[View]) -> set[str]:
    """The groups with two views or more. Any other can only be a distractor."""
    return {group for group, count in Counter(view.group for view in views).items() if count > 1}


def _halves(views: list[View], trial: int) -> list[View]:
    groups = repeated_groups(views)
    training = _draw(groups, len(groups) // 2, trial)
    return [replace(view, split="train" if view.group in training else "test") for view in views]


def _hold_out(train: list[View], share: float) -> tuple[list[View], list[View]]:
    groups = repeated_groups(train)
    count = int(len(groups) * share)
    held = _draw(groups, count if count > 1 else 0, seed=0)
    return [view for view in train if view.group not in held], [view for view in train if view.group in held]


def _check_split(views: list[View]) -> list[View]:
    first: dict[str, View] = {}
    for view in views:
        if not view.split:
            raise InputError(f"{view.origin}: split is empty, though other rows have one")
        other = first.setdefault(view.group, view)
        if other.split != view.split:
            raise InputError(
                f"{view.origin}: group {view.group!r} is in {view.split} here and in {other.split} in {other.origin};"
                " a group belongs to one split"
            )
    return views
