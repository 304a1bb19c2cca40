"""Training crops on disk. Every process and loader maps the same files, so memory holds a crop once, if at all."""

import mmap
import uuid
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile

import numpy as np

from grouprw.data.crops import Size, cut_all, layout_of
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.progress import progress
from grouprw.storage import atomic, cache_folder, digest, file_digest

SEGMENT = 8192
"""Views in one file, and so the most work that an interrupted start loses."""
RESIDENT = 2**27
"""Crops of up to this many bytes in all stay mapped, which saves faulting them in again."""


class _Segment(NamedTuple):
    """The index of one file of pixels."""

    path: Path
    keys: np.ndarray
    """(V,) of the views."""
    sizes: np.ndarray
    """(V,)"""
    shapes: np.ndarray
    """(N, 2) height and width of each crop."""
    layout: np.ndarray
    """(N, 5)"""


def _mapped(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)


class CachedCrops:
    """The people of some views, in their order. Indexing gives a crop (H, W, 3) at the size at which it was cut."""

    def __init__(self, files: list[Path], places: np.ndarray, layout: np.ndarray) -> None:
        """`places` (N, 4) holds each crop's file, first byte, height and width."""
        self.files, self.places, self.layout = files, places, layout
        self._maps = {file: _mapped(files[file]) for file in np.unique(places[:, 0]).tolist()}
        self._large = sum(map(len, self._maps.values())) > RESIDENT

    def __len__(self) -> int:
        return len(self.places)

    def __getitem__(self, person: int) -> np.ndarray:
        file, start, height, width = self.places[person].tolist()
        return np.ndarray((height, width, 3), np.uint8, self._maps[file], start)

    def release(self) -> None:
        """Leave the pages that were read to the system's cache. A job's memory limit may count those that it maps."""
        if self._large and hasattr(mmap, "MADV_DONTNEED"):
            for pixels in self._maps.values():
                pixels.madvise(mmap.MADV_DONTNEED)

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned process maps the files again, instead of receiving their bytes."""
        return CachedCrops, (self.files, self.places, self.layout)


class CropCache:
    """Crops by the content of their view, so that datasets, splits and runs share them and none is ever stale.

    It only grows, by segments that appear whole, so writers need no lock. `depth` names the source of depth, which
    decides the occlusion masks.
    """

    def __init__(self, size: Size, veil: float, depth: object) -> None:
        self.size, self.veil = size, veil
        cutting = [file_digest(Path(__file__).with_name(name)) for name in ("crop_cache.py", "crops.py", "decoding.py")]
        self.folder = cache_folder("crops") / digest(size, float(veil), depth, cutting)
        self.refresh()

    def refresh(self) -> None:
        """See what any process has added since. A damaged segment is passed over, so that its views are cut again."""
        self._segments = []
        for path in sorted(self.folder.glob("*.npz")):
            with suppress(OSError, ValueError, EOFError, BadZipFile), np.load(path) as index:
                segment = _Segment(path.with_suffix(".pixels"), *index.values())
                if segment.path.stat().st_size == 3 * segment.shapes.prod(1).sum():
                    self._segments.append(segment)
        keys = [key for segment in self._segments for key in segment.keys.tolist()]
        starts = np.concatenate([[0], *(segment.sizes for segment in self._segments)]).cumsum()
        self._first_people = dict(zip(keys, starts[:-1].tolist(), strict=True))

    def missing(self, views: Sequence[View]) -> list[int]:
        """Positions of the verified views that are not in the cache."""
        return [position for position, view in enumerate(views) if view.key not in self._first_people]

    def add(self, views: Sequence[View]) -> None:
        """Cut the crops of these views, which have their depth."""
        cuts = iter(progress(cut_all(views, self.size, self.veil), "Cutting crops", len(views)))
        for _ in range(0, len(views), SEGMENT):
            path, added, shapes = self.folder / f"{uuid.uuid4().hex}.pixels", [], []
            try:
                with atomic(path) as file:
                    for position, crops in islice(cuts, SEGMENT):
                        added.append(views[position])
                        shapes += [crop.shape[:2] for crop in crops]
                        file.writelines(crop.data for crop in crops)
                index = [view.key for view in added], [len(view) for view in added], shapes
                with atomic(path.with_suffix(".npz")) as file:
                    np.savez(file, *index, np.concatenate([layout_of(view) for view in added]))
            except OSError as error:
                raise InputError(
                    f"the training crops cannot be written to {self.folder} ({error.strerror}). Make room, or set"
                    " GROUPRW_CACHE to a folder that has some"
                ) from None

    def open(self, views: Sequence[View]) -> CachedCrops:
        """The crops of views of which none is `missing`."""
        sizes = np.array([len(view) for view in views])
        first = np.array([self._first_people[view.key] for view in views])
        people = np.repeat(first - sizes.cumsum() + sizes, sizes) + np.arange(sizes.sum())
        places = []
        for number, segment in enumerate(self._segments):
            lengths = 3 * segment.shapes.prod(1)
            places.append(np.c_[np.full(len(lengths), number), lengths.cumsum() - lengths, segment.shapes])
        layout = np.concatenate([segment.layout for segment in self._segments])
        return CachedCrops([segment.path for segment in self._segments], np.concatenate(places)[people], layout[people])
