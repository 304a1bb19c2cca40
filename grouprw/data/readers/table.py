"""groups.csv, the project's own format, as people and spreadsheets save it."""

import csv
import os
import re
import sys
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from grouprw.data.view import Member, View
from grouprw.errors import InputError
from grouprw.spreadsheet import write_csv

CORNERS, SIZED = ("x1", "y1", "x2", "y2"), ("x", "y", "w", "h")
KEYWORDS = {"split": ("train", "val", "test"), "role": ("query", "gallery")}
OF_THE_VIEW = ("camera", "split", "role")
LABELS = ("image", "group", *OF_THE_VIEW, "person")
COLUMNS = (*LABELS, *CORNERS, *SIZED)
TITLE_LINES = 20
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


class _Table(NamedTuple):
    """The rows of a file, with each label and each number's text held once, however often it recurs."""

    views: dict[tuple[str, str], tuple[list[str], list[int]]]
    """By picture and group: the cells of `OF_THE_VIEW`, and the view's places among the rows."""
    origins: list[str]
    people: list[str]
    columns: tuple[str, ...]
    """`CORNERS` or `SIZED`."""
    texts: dict[str, int]
    """Each different cell of those columns, numbered."""
    cells: list[int]
    """Four of those numbers for each row."""


def read_table(path: Path) -> list[View]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            table = _read_rows(path, file)
    except UnicodeDecodeError:
        raise InputError(f"{path}, row {_undecodable_row(path)}: not UTF-8 text; save the file as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path}: {error}; is a quotation mark left open?") from None
    if not table.origins:
        raise InputError(f"{path} has a header but no rows")
    members = list(map(Member, zip(*_boxes(path, table).T.tolist(), strict=True), table.people, table.origins))
    return [
        View(Path(image), tuple([members[place] for place in places]), group, camera, split, role)
        for (image, group), ((camera, split, role), places) in table.views.items()
    ]


def _undecodable_row(path: Path) -> int:
    text = path.read_text("utf-8", "surrogateescape")
    return next(row for row, line in enumerate(text.split("\n"), 1) if re.search("[\udc80-\udcff]", line))


def write_table(path: Path, views: Sequence[View]) -> None:
    rows = []
    for view in views:
        image = Path(os.path.relpath(view.image.absolute(), path.parent.absolute())).as_posix()
        image = image if image[0].isalnum() else f"./{image}"  # never the start of a spreadsheet formula
        labels = [image, view.group, view.camera, view.split, view.role]
        rows += [[*labels, member.person, *(round(edge, 1) for edge in member.box)] for member in view.members]
    write_csv(path, ["image", "group", *OF_THE_VIEW, "person", *CORNERS], rows)


def _name(cell: str) -> str:
    return "".join(cell.lower().split())


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line, separator and column names. Lines above it are a title."""
    for number, line in enumerate(lines):
        for separator in ",;\t":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = list(map(_name, cells))
            if "image" not in names or "group" not in names:
                continue
            where = f"{path}, row {number + 1}"
            if repeated := [name for name in COLUMNS if names.count(name) > 1]:
                raise InputError(f"{where}: the column {repeated[0]} is there twice")
            if not (set(CORNERS) <= set(names) or set(SIZED) <= set(names)):
                raise InputError(f"{where}: the header needs the columns x1 y1 x2 y2, or x y w h")
            return number, separator, names
    raise InputError(f"{path}: no header with the columns image and group, separated by commas, semicolons or tabs")


def _read_rows(path: Path, file: Iterator[str]) -> _Table:
    first = list(islice(file, TITLE_LINES))
    start, separator, names = _header(path, first)
    reader = csv.reader(chain(first[start + 1 :], file), delimiter=separator, skipinitialspace=True)
    table = _Table({}, [], [], CORNERS if set(CORNERS) <= set(names) else SIZED, {}, [])
    # A column that the file lacks is read from the empty cell that each row is given at its end.
    wanted = itemgetter(*(names.index(name) if name in names else -1 for name in (*LABELS, *table.columns)))
    known = itemgetter(*(place for place, name in enumerate(names) if name in COLUMNS))
    folder, texts = os.fspath(path.parent), table.texts
    located = cache(lambda image: os.path.normpath(os.path.join(folder, image.replace("\\", "/"))))  # noqa: PTH118
    for record in reader:
        origin, cells = f"{path}, row {start + 1 + reader.line_num}", list(map(str.strip, record))
        if not any(cells) or (_name(cells[0]) == names[0] and list(map(_name, cells)) == names):
            continue
        if any(cells[len(names) :]):
            raise InputError(f"{origin}: {len(cells)} cells under {len(names)} columns; quote cells with {separator!r}")
        cells += [""] * max(len(names) + 1 - len(cells), 1)
        if "\n" in "".join(known(cells)):
            raise InputError(f"{origin}: a cell runs over several lines; is a quotation mark left open?")
        image, group, camera, split, role, person, *numbers = wanted(cells)
        if not image or not group:
            raise InputError(f"{origin}: {'group' if image else 'image'} is empty")
        labels, key = [camera, split.lower(), role.lower()], (located(image), group)
        if (view := table.views.get(key)) is None or view[0] != labels:
            _check_labels(origin, labels, view and (view[0], table.origins[view[1][0]]))
            view = table.views[key] = list(map(sys.intern, labels)), []
        view[1].append(len(table.origins))
        table.origins.append(origin)
        table.people.append(sys.intern(person))
        table.cells.extend([texts.setdefault(text, len(texts)) for text in numbers])
    return table


def _check_labels(origin: str, labels: list[str], earlier: tuple[list[str], str] | None) -> None:
    """`earlier` holds the labels that the view's first row gave it, and where that row is."""
    for place, (column, label) in enumerate(zip(OF_THE_VIEW, labels, strict=True)):
        if column in KEYWORDS and label not in ("", *KEYWORDS[column]):
            raise InputError(f"{origin}: {column} is {label!r}, not {' or '.join(KEYWORDS[column])}")
        if earlier and label != earlier[0][place]:
            before = f"{earlier[0][place]!r} for the same image and group in {earlier[1]}"
            raise InputError(f"{origin}: {column} is {label!r}, but {before}")


def _numbers(table: _Table) -> np.ndarray:
    """(N, 4). A mark before exactly three digits is decimal only where other cells of the file settle it."""
    decimal_marks = {mark for text in table.texts for mark in ".," if mark in text and not THOUSANDS.fullmatch(text)}

    def refusal(text: str, cause: str) -> InputError:
        row, column = divmod(table.cells.index(table.texts[text]), 4)
        return InputError(f"{table.origins[row]}: {table.columns[column]} is {text!r}, {cause}")

    for text in table.texts:
        if not NUMBER.fullmatch(text):
            raise refusal(text, "not a number")
        if THOUSANDS.fullmatch(text) and text[-4] not in (decimal_marks or "."):
            advice = "save the numbers without a thousands separator"
            raise refusal(text, f"where {text[-4]!r} could mark thousands or decimals; {advice}")
    return np.array([float(text.replace(",", ".")) for text in table.texts])[table.cells].reshape(-1, 4)


def _boxes(path: Path, table: _Table) -> np.ndarray:
    """(N, 4) corners."""
    corners, boxes = table.columns == CORNERS, _numbers(table)
    if boxes.max() <= 1.5 and boxes[:, 2:].max() > 0:
        raise InputError(f"{path}: every coordinate is about 1 or less, so the boxes look normalised; give pixels")
    beyond = (boxes[:, 2:] > boxes[:, :2]).all(1)
    if corners and (reversed_ := (boxes[:, 2:] < boxes[:, :2]).any(1)).any():
        raise InputError(
            f"{table.origins[reversed_.argmax()]}: x2 or y2 is less than x1 or y1. If the boxes are x y w h, name"
            " the columns so"
        )
    if corners:
        return boxes
    if len(boxes) >= 8 and beyond.all() and np.median(boxes[:, 2] / boxes[:, 3]) > 0.8:
        raise InputError(
            f"{path}: w exceeds x and h exceeds y in every row, and the people come out as wide as they are tall,"
            " so the boxes look like corners; if they are, name the columns x1 y1 x2 y2"
        )
    return np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]
