"""groups.csv, the project's own format, as people and spreadsheets save it."""

import csv
import io
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from grouprw.data.view import Member, View
from grouprw.errors import InputError
from grouprw.spreadsheet import write_csv

CORNERS, SIZED = ("x1", "y1", "x2", "y2"), ("x", "y", "w", "h")
KEYWORDS = {"split": ("train", "val", "test"), "role": ("query", "gallery")}
OF_THE_VIEW = ("camera", "split", "role")
COLUMNS = ("image", "group", "person", *OF_THE_VIEW, *CORNERS, *SIZED)
TITLE_LINES = 20
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

Row = tuple[str, dict[str, str]]
"""Where a row stands, and its cells by column."""


def read_table(path: Path) -> list[View]:
    rows = list(_rows(path))
    if not rows:
        raise InputError(f"{path} has a header but no rows")
    views: dict[tuple[str, str], tuple[Row, list[Member]]] = {}
    folder = os.fspath(path.parent)
    located = cache(lambda image: os.path.normpath(os.path.join(folder, image.replace("\\", "/"))))  # noqa: PTH118
    for (origin, cells), box in zip(rows, _boxes(path, rows).tolist(), strict=True):
        (first_origin, first), members = views.setdefault(
            (located(cells["image"]), cells["group"]), ((origin, cells), [])
        )
        for column in OF_THE_VIEW:
            if cells.get(column) != first.get(column):
                raise InputError(
                    f"{origin}: {column} is {cells[column]!r}, but {first[column]!r} for the same image and group"
                    f" in {first_origin}"
                )
        members.append(Member(tuple(box), cells.get("person", ""), origin))
    return [
        View(Path(image), tuple(members), group, cells.get("camera", ""), cells["split"], cells["role"])
        for (image, group), ((_, cells), members) in views.items()
    ]


def write_table(path: Path, views: Sequence[View]) -> None:
    rows = []
    for view in views:
        image = Path(os.path.relpath(view.image.absolute(), path.parent.absolute())).as_posix()
        image = image if image[0].isalnum() else f"./{image}"  # never the start of a spreadsheet formula
        labels = [image, view.group, view.camera, view.split, view.role]
        rows += [[*labels, member.person, *(round(edge, 1) for edge in member.box)] for member in view.members]
    write_csv(path, ["image", "group", *OF_THE_VIEW, "person", *CORNERS], rows)


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """The header's line, separator and column names. Lines above it are a title."""
    for number, line in enumerate(lines[:TITLE_LINES]):
        for separator in ",;\t":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            names = ["".join(cell.lower().split()) for cell in cells]
            if "image" not in names or "group" not in names:
                continue
            where = f"{path}, row {number + 1}"
            if repeated := [name for name in COLUMNS if names.count(name) > 1]:
                raise InputError(f"{where}: the column {repeated[0]} is there twice")
            if not (set(CORNERS) <= set(names) or set(SIZED) <= set(names)):
                raise InputError(f"{where}: the header needs the columns x1 y1 x2 y2, or x y w h")
            return number, separator, names
    raise InputError(f"{path}: no header with the columns image and group, separated by commas, semicolons or tabs")


def _rows(path: Path) -> Iterator[Row]:
    try:
        lines = io.StringIO(path.read_text("utf-8-sig")).readlines()
        start, separator, names = _header(path, lines)
        reader = csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True)
        records = [(start + 1 + reader.line_num, [cell.strip() for cell in record]) for record in reader]
    except UnicodeDecodeError as error:
        row = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, row {row}: not UTF-8 text; save the file as CSV UTF-8") from None
    except csv.Error as error:
        raise InputError(f"{path}: {error}; is a quotation mark left open?") from None
    for number, record in records:
        if not any(record) or ["".join(cell.lower().split()) for cell in record] == names:
            continue
        origin = f"{path}, row {number}"
        if any(record[len(names) :]):
            raise InputError(
                f"{origin}: {len(record)} cells under {len(names)} columns; quote cells with {separator!r}"
            )
        if any("\n" in cell for name, cell in zip(names, record, strict=False) if name in COLUMNS):
            raise InputError(f"{origin}: a cell runs over several lines; is a quotation mark left open?")
        cells = dict(zip(names, record + [""] * len(names), strict=False))
        for column in ("image", "group"):
            if not cells[column]:
                raise InputError(f"{origin}: {column} is empty")
        for column, allowed in KEYWORDS.items():
            cells[column] = cells.get(column, "").lower()
            if cells[column] not in ("", *allowed):
                raise InputError(f"{origin}: {column} is {cells[column]!r}, not {' or '.join(allowed)}")
        yield origin, cells


def _numbers(rows: list[Row], columns: Sequence[str]) -> np.ndarray:
    """(N, 4). A mark before exactly three digits is decimal only where other cells of the file settle it."""
    cells = [(origin, column, row[column]) for origin, row in rows for column in columns]
    decimal_marks = {mark for *_, text in cells for mark in ".," if mark in text and not THOUSANDS.fullmatch(text)}
    for origin, column, text in cells:
        if not NUMBER.fullmatch(text):
            raise InputError(f"{origin}: {column} is {text!r}, not a number")
        if THOUSANDS.fullmatch(text) and text[-4] not in (decimal_marks or "."):
            raise InputError(
                f"{origin}: {column} is {text!r}, where {text[-4]!r} could mark thousands or decimals;"
                " save the numbers without a thousands separator"
            )
    return np.array([float(text.replace(",", ".")) for *_, text in cells]).reshape(-1, 4)


def _boxes(path: Path, rows: list[Row]) -> np.ndarray:
    """(N, 4) corners."""
    corners = set(CORNERS) <= rows[0][1].keys()
    boxes = _numbers(rows, CORNERS if corners else SIZED)
    if boxes.max() <= 1.5 and boxes[:, 2:].max() > 0:
        raise InputError(f"{path}: every coordinate is about 1 or less, so the boxes look normalised; give pixels")
    beyond = (boxes[:, 2:] > boxes[:, :2]).all(1)
    if corners and (reversed_ := (boxes[:, 2:] < boxes[:, :2]).any(1)).any():
        raise InputError(
            f"{rows[reversed_.argmax()][0]}: x2 or y2 is less than x1 or y1. If the boxes are x y w h, name the"
            " columns so"
        )
    if corners:
        return boxes
    if len(boxes) >= 8 and beyond.all() and np.median(boxes[:, 2] / boxes[:, 3]) > 0.8:
        raise InputError(
            f"{path}: w exceeds x and h exceeds y in every row, and the people come out as wide as they are tall,"
            " so the boxes look like corners; if they are, name the columns x1 y1 x2 y2"
        )
    return np.c_[boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]
