"""City1M, from its authors' description. Its label files are read a line at a time, since they have millions."""

import math
import re
import sys
from array import array
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from grouprw.data.members import Member
from grouprw.data.view import View
from grouprw.errors import InputError

FILES = {"train": ("train", ""), "query": ("test", "query"), "gallery": ("test", "gallery")}
NAME = re.compile(r"(?:.*[/\\])?((\d+)_pCount(\d+)_cam(\d+)_\S*)")
MISSING = """no City1M dataset in {root}
Get City1M-full from its authors (github.com/LinlyAC/City1M-dataset). Then point --data.root at this tree:
  Images_2/0009501_pCount2_cam1_0000001_day.jpg ...               (and Images_3 to Images_6)
  train_part{part}.txt, query_part{part}.txt, gallery_part{part}.txt       (or in a folder beside those)"""
SAMPLE = 10_000
"""The boxes of a file by which its widths are told from its heights."""


def read_city1m(root: Path, part: int) -> list[View]:
    """`part` is the authors' protocol, 1 or 2."""
    names = {f"{name}_part{part}.txt": place for name, place in FILES.items()}
    folders = [root, *sorted(root.glob("*/"))]
    if not (labels := next((each for each in folders if all((each / name).is_file() for name in names)), None)):
        raise InputError(MISSING.format(root=root, part=part))
    return [view for name, place in names.items() for view in _views(labels / name, root, *place)]


def _views(path: Path, root: Path, split: str, role: str) -> Iterator[View]:
    """A person's number counts within their group. The estimated depth is used, and never the labelled one."""
    sides = array("f")
    for _, _, people in _lines(path):
        sides.extend(side for numbers in people.values() for side in numbers[2:])
        if len(sides) >= 2 * SAMPLE:
            break
    if not sides:
        raise InputError(f"{path} is empty")
    # The description puts the height first, and its example the width. People are taller than wide.
    width_first = np.median(sides[::2]) <= np.median(sides[1::2])
    folder_of = cache(lambda size: str(own if (own := root / f"Images_{size}").is_dir() else root))
    for origin, name, people in _lines(path):
        (picture, group, size, camera), members = name.groups(), []
        for person, (x, y, first, second) in people.items():
            box = (x, y, x + first, y + second) if width_first else (x, y, x + second, y + first)
            members.append(Member(box, sys.intern(f"{group}-{person}"), origin))
        yield View(f"{folder_of(size)}/{picture}", members, sys.intern(group), sys.intern(camera), split, role)


def _lines(path: Path) -> Iterator[tuple[str, re.Match[str], dict[int, list[float]]]]:
    """Each line's place, its picture's name, and each person's corner and sides."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if not (cells := line.split()):
                continue
            origin = f"{path}, line {number}"
            if not (name := NAME.fullmatch(cells[0])):
                raise InputError(
                    f"{origin}: {cells[0][:80]!r} is not a name such as 0009501_pCount2_cam1_0000001_day.jpg"
                )
            people = dict(_person(cell, origin) for cell in cells[1:])
            if not people or len(people) < len(cells) - 1:
                raise InputError(f"{origin}: {'a person has two boxes' if people else 'it has no boxes'}")
            yield origin, name, people


def _person(cell: str, origin: str) -> tuple[int, list[float]]:
    try:
        person, *box, _ = cell.split(",")
        x, y, first, second = numbers = list(map(float, box))
        if first >= 1 and second >= 1 and math.isfinite(x + y + first + second):
            return int(person), numbers
    except ValueError:
        pass
    raise InputError(f"{origin}: {cell[:80]!r} is not a person's number, a corner, two sides of a box and a depth")
