"""The view: one group as one picture shows it."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from grouprw.data.members import Member, Members
from grouprw.storage import digest


class Still(NamedTuple):
    """One frame of a camera's footage."""

    frame: int
    jpeg: memoryview


class _PathField:
    """Gives a path, and keeps it as the view's `file`: text takes a sixth of the memory."""

    def __get__(self, view: View | None, _: type) -> Path:
        return Path(view.file if view is not None else "")

    def __set__(self, view: View, path: Path | str) -> None:
        object.__setattr__(view, "file", os.fspath(path))


class _MembersField:
    """Takes members in any order and form, and gives `Members`."""

    def __get__(self, view: View | None, _: type) -> Members:
        return view._members if view is not None else Members()

    def __set__(self, view: View, members: Iterable[Member]) -> None:
        object.__setattr__(view, "_members", members if isinstance(members, Members) else Members(members))


@dataclass(frozen=True, eq=False)
class View:
    """Readers fill the labels; `pictures.verify` adds what is known of the picture, and `add_depth` the depth."""

    image: _PathField = _PathField()
    members: _MembersField = _MembersField()
    group: str = ""
    """Empty where it is not known."""
    camera: str = ""
    split: str = ""
    role: str = ""
    pixels: np.ndarray | None = field(default=None, repr=False)
    """The picture, when it was handed over as an RGB array; `image` is then only its name."""
    digest: str = ""
    extent: tuple[int, int] = (0, 0)
    """Width and height of the picture. A reader may give them, if the boxes hold only for that size."""
    inverse_depth: tuple[float, ...] = ()
    """Inverse depth of each member, from 0 to 1."""
    sketch: str = field(default="", repr=False)
    """Of the picture, by which `copies` knows it again."""
    still: Still | None = field(default=None, repr=False)
    """The picture, where `image` is a video or a folder of frames."""
    part: str = ""
    """Where in `image` this is, in words, if it has been found there among other people."""
    seconds: tuple[float, float] | None = None
    """From when to when the group is in its footage."""
    in_front: tuple[tuple[float, ...], ...] = ()
    """The boxes of others who cover the members, for their occlusion masks."""
    foreground: tuple[tuple[float, ...], ...] = ()
    """Boxes of people. If there are any, a crop shows only the ellipses inside them."""

    if TYPE_CHECKING:
        file: str = field(init=False)
        _members: Members = field(init=False)

    def __len__(self) -> int:
        return len(self.members)

    @property
    def origin(self) -> str:
        return self.members.origins[0] if self.members else ""

    @property
    def title(self) -> str:
        which = ", ".join(filter(None, [self.group and f"group {self.group}", self.part]))
        return f"{self.image} ({which})" if which else str(self.image)

    @property
    def boxes(self) -> np.ndarray:
        """(n, 4)"""
        return self.members.boxes

    @property
    def people(self) -> list[str]:
        return list(self.members.people)

    @property
    def content(self) -> tuple[str, list[list[float]]]:
        """What a model sees of a verified view, free of labels and file names."""
        return self.digest, self.boxes.tolist()

    @cached_property
    def key(self) -> str:
        """A digest of `content`, and of what masks it."""
        return digest(self.content, *self.in_front, *({"foreground": box} for box in self.foreground))

    @property
    def outline(self) -> tuple[float, ...]:
        """The box around everyone."""
        return (*self.boxes[:, :2].min(0).tolist(), *self.boxes[:, 2:].max(0).tolist())

    def with_members(self, members: Iterable[Member]) -> Self:
        return replace(self, members=members)

    def as_one(self, foreground: bool = False) -> Self:
        """The view with its outline in place of its people, who may stay as its `foreground`."""
        people = tuple(member.box for member in self.members) if foreground else ()
        return replace(self, members=(Member(self.outline, "", self.origin),), foreground=self.foreground or people)


def areas_of(boxes: np.ndarray) -> np.ndarray:
    """(n,) of boxes (n, 4)."""
    x1, y1, x2, y2 = boxes.T
    return (x2 - x1) * (y2 - y1)


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(n, m) of the overlaps between boxes (n, 4) and boxes (m, 4)."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    return (bottom_right - top_left).clip(0).prod(2)


def covered_shares(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, n) the share of each of these boxes that each other one overlaps, and whether its feet are lower."""
    shares = shared_areas(boxes, boxes) / areas_of(boxes).clip(1)[:, None]
    return shares * (1 - np.eye(len(boxes))), boxes[:, 3] > boxes[:, 3, None]


def by_picture(views: Sequence[View]) -> list[list[int]]:
    """Positions of the views, grouped by the picture that they are in."""
    pictures: dict[object, list[int]] = {}
    for position, view in enumerate(views):
        source = view.file if view.pixels is None else id(view.pixels)  # a video's frames all have its path
        pictures.setdefault(view.digest or source, []).append(position)
    return list(pictures.values())
