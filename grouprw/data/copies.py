"""Telling when two views are one: the same people in the same picture, even if it was saved again or resized."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from operator import iadd
from typing import NamedTuple, Self

import cv2
import numpy as np
from scipy.spatial import KDTree

from grouprw.data.view import View, areas_of, shared_areas

SIDE, NUMBERS, DIGEST = 32, 16, 12
"""A sketch is `NUMBERS` sums over a grey thumbnail of `SIDE`, each with its own random signs."""
NEAR = SIDE * NUMBERS**0.5 / 2
"""The distance of two sketches whose thumbnails differ by about two grey levels, as after saving at low quality."""
LOOSE, TIGHT = 0.4, 0.85
"""Two boxes that overlap by this much (IoU) are one person's: in any case, and beyond doubt."""
SCALE = 2**16 - 1


@cache
def _signs() -> np.ndarray:
    """From a hash, since checkpoints keep sketches and a random generator may change its stream."""
    bits = np.unpackbits(np.frombuffer(hashlib.shake_128(b"sketch").digest(NUMBERS * SIDE**2 // 8), np.uint8))
    return bits.reshape(NUMBERS, -1).astype(np.int32) * 2 - 1


def sketch_of(grey: np.ndarray) -> str:
    """Near those of the picture's copies, and far too short to show anything."""
    thumbnail = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    return (_signs() @ (thumbnail.ravel().astype(np.int32) - 128) // 4).astype(">i2").tobytes().hex()


def _numbers(texts: Iterable[str], dtype: str, width: int) -> np.ndarray:
    return _joined(map(bytes.fromhex, texts), dtype, width).astype(np.float32)


def _joined(rows: Iterable[bytes], dtype: str, width: int) -> np.ndarray:
    """Without holding the rows all at once."""
    return np.frombuffer(reduce(iadd, rows, bytearray()), dtype).reshape(-1, width)


class Footprints(NamedTuple):
    """What is needed to know some views again."""

    digests: np.ndarray
    """(V,) the start of each picture's, as bytes."""
    sketches: np.ndarray
    """(V, NUMBERS)"""
    boxes: np.ndarray
    """(N, 4) as shares of the picture's sides."""
    starts: np.ndarray
    """(V + 1,) each view's first box."""

    @classmethod
    def of(cls, views: Sequence[View]) -> Self:
        """Of verified views."""
        sizes = [len(view) for view in views]
        boxes = _joined((view.boxes.tobytes() for view in views), "f4", 4)
        extents = np.array([view.extent for view in views], np.float32).reshape(-1, 2).repeat(sizes, 0)
        boxes[:, :2] /= extents
        boxes[:, 2:] /= extents
        digests = np.array([view.digest for view in views], f"S{DIGEST}")
        return cls(digests, _numbers((view.sketch for view in views), ">i2", NUMBERS), boxes, np.cumsum([0, *sizes]))

    def texts(self) -> list[str]:
        """One for each view, in hexadecimal."""
        sketches, width = self.sketches.astype(">i2").tobytes().hex(), 4 * NUMBERS
        boxes, starts = (self.boxes * SCALE).round().astype(">u2").tobytes().hex(), (16 * self.starts).tolist()
        return [
            digest + sketches[width * i : width * (i + 1)] + boxes[starts[i] : starts[i + 1]]
            for i, digest in enumerate(self.digests.astype(str).tolist())
        ]

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Self:
        end = DIGEST + 4 * NUMBERS
        sketches = _numbers((text[DIGEST:end] for text in texts), ">i2", NUMBERS)
        boxes = _numbers((text[end:] for text in texts), ">u2", 4) / SCALE
        starts = np.cumsum([0, *((len(text) - end) // 16 for text in texts)])
        return cls(np.array([text[:DIGEST] for text in texts], f"S{DIGEST}"), sketches, boxes, starts)

    def same(self, rows: np.ndarray, other: Self, columns: np.ndarray) -> np.ndarray:
        """(B,) whether each of these pairs of views shows one picture, and has a person in common."""
        same = self._near(rows, other, columns)
        for pair in np.flatnonzero(same):
            same[pair] = self._in_common(rows[pair], other, columns[pair], LOOSE) > 0
        return same

    def repeated_in(self, other: Self) -> list[tuple[int, int]]:
        """Pairs of one of these views and one of the `other`s that surely show one picture, and mostly one group."""
        if not len(self.digests) or not len(other.digests):
            return []
        _, nearest = KDTree(other._points()).query(self._points(), k=8, distance_upper_bound=1.2 * NEAR)
        rows, ranks = np.nonzero(nearest < len(other.digests))
        near = self._near(rows, other, columns := nearest[rows, ranks])
        return [
            (i, j)
            for i, j in zip(rows[near].tolist(), columns[near].tolist(), strict=True)
            if (self is not other or i != j)
            and self._in_common(i, other, j, LOOSE if self.digests[i] == other.digests[j] else TIGHT) > 0.5
        ]

    def _near(self, rows: np.ndarray, other: Self, columns: np.ndarray) -> np.ndarray:
        return np.square(self.sketches[rows] - other.sketches[columns]).sum(1) <= NEAR**2

    def _points(self) -> np.ndarray:
        """The sketch, and the mean box, which tells apart the views of one crowded picture."""
        means = np.add.reduceat(self.boxes, self.starts[:-1]) / np.diff(self.starts)[:, None]
        return np.c_[self.sketches, means * NEAR / 4]

    def _boxes_of(self, view: int) -> np.ndarray:
        start, end = self.starts[view : view + 2]
        return self.boxes[start:end]

    def _in_common(self, i: int, other: Self, j: int, overlap: float) -> float:
        """The share of two views' people who are in both."""
        a, b = self._boxes_of(i), other._boxes_of(j)
        both = shared_areas(a, b)
        either = areas_of(a)[:, None] + areas_of(b) - both
        alike = both >= overlap * either
        return float(2 * min(alike.any(1).sum(), alike.any(0).sum()) / (len(a) + len(b)))
