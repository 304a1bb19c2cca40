"""groups.csv, the project's own format, as people, tools and spreadsheets save it."""

import csv
import io
import os
import sys
from collections.abc import Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from grouprw.data.readers.boxes import corners_of, numbers_in, require_pixels
from grouprw.data.readers.columns import BOXES, CORNERS, LABELS, PIXELS, field_of, places_of, words_of
from grouprw.data.readers.labels import Note, Rows, as_views, id_of, locate, require_within_limits
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.spreadsheet import csv_bytes, inert
from grouprw.storage import is_text, read_text, write_together

TITLE_LINES = 20


class _Header(NamedTuple):
    line: int
    """From 1. Lines above it are a title."""
    separator: str
    headings: list[str]
    box: tuple[str, ...]
    places: dict[str, int]
    """Of the labels that the file has, and of the `box`."""


def read_table(path: Path, note: Note = lambda _: None) -> list[View]:
    require_within_limits(path)
    content = read_text(path).encode()
    require_within_limits(path, max(map(content.count, (b"\n", b"\r"))) - 1)
    try:
        with io.TextIOWrapper(io.BytesIO(content), "utf-8") as lines:
            header = _header(path, first := list(islice(lines, TITLE_LINES)))
            rows, cells = _rows(path, header, chain(first[header.line :], lines))
    except csv.Error as error:
        raise InputError(f"{path}: {error}; is a quotation mark left open?") from None
    del content
    if not cells:
        raise InputError(f"{path} has a header but no rows")
    corners = corners_of(numbers_in(cells, header.box, rows.origin), header.box, path, rows.origin)
    del cells
    if not PIXELS.intersection(words_of(heading := header.headings[header.places[header.box[0]]])):
        require_pixels(corners, path, rows, f". If they are pixels, head the column {heading} as {heading}_px")
    used = set(header.places.values())
    if unused := [heading for place, heading in enumerate(header.headings) if heading and place not in used]:
        note(f"{path}: unused columns: {', '.join(map(repr, unused))}")
    return as_views(rows, zip(*corners.T.tolist(), strict=True))


def _header(path: Path, lines: list[str]) -> _Header:
    for number, line in enumerate(lines, 1):
        for separator in ",;\t|":
            headings = [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]
            if not {"image", "group"} <= set(map(field_of, headings)):
                continue
            places = places_of(headings, where := f"{path}, row {number}")
            if not (box := next((box for box in BOXES if places.keys() >= set(box)), ())):
                raise InputError(f"{where}: the header needs the columns x1 y1 x2 y2, or x y w h")
            wanted = {field: place for field, place in places.items() if field in LABELS or field in box}
            return _Header(number, separator, headings, box, wanted)
    raise InputError(f"{path}: no header with the columns image and group, separated by commas, semicolons or tabs")


def _rows(path: Path, header: _Header, lines: Iterator[str]) -> tuple[Rows, list[str]]:
    """The labels, and four cells of numbers for each row. Each text is held once, however often it recurs."""
    headings, places, width = header.headings, header.places, len(header.headings)
    reader = csv.reader(lines, delimiter=header.separator, skipinitialspace=True)
    # A column that the file lacks is read from the empty cell that each row is given at its end.
    wanted = itemgetter(*(places.get(field, -1) for field in (*LABELS, *header.box)))
    origins, labels, numbers = list[str](), list[str](), list[str]()
    spare = {place: field for place, field in enumerate(map(field_of, headings)) if field in LABELS}
    spare = {place: field for place, field in spare.items() if places[field] != place}
    filled: set[int] = set()
    for record in reader:
        origin, cells = f"{path}, row {header.line + reader.line_num}", list(map(str.strip, record))
        if not any(cells):
            continue
        if any(cells[width:]):
            raise InputError(
                f"{origin}: {len(cells)} cells under {width} columns; quote cells with {header.separator!r}"
            )
        cells += [""] * max(width + 1 - len(cells), 1)
        used = tuple(map(sys.intern, wanted(cells)))
        if used[-1][:1].isalpha() and list(map(words_of, cells[:width])) == list(map(words_of, headings)):
            continue  # of a second file, joined to the first
        if "\n" in "".join(used):
            raise InputError(f"{origin}: a cell runs over several lines; is a quotation mark left open?")
        if not used[0] or not used[1]:
            raise InputError(f"{origin}: {'group' if used[0] else 'image'} is empty")
        if spare:
            filled.update(place for place in spare if cells[place])
        origins.append(origin)
        labels += used[:-4]
        numbers += used[-4:]
    rows = Rows(origins, *(labels[place :: len(LABELS)] for place in range(len(LABELS))))
    for place in filled:
        if not any(getattr(rows, field := spare[place])):
            empty = f"{headings[places[field]]!r} is empty in every row, and {headings[place]!r} is not"
            raise InputError(f"{path}, row {header.line}: {empty}; keep one of the two columns")
    return rows._replace(image=list(map(cache(partial(locate, path.parent)), rows.image))), numbers


def _path_from(table: Path, view: View) -> str:
    image = Path(os.path.relpath(view.image.absolute(), table.parent.absolute())).as_posix()
    return image if image[0].isalnum() else f"./{image}"  # never the start of a spreadsheet formula


def require_writable(table: Path, views: Sequence[View]) -> None:
    """Refuse the names that would be read back as others."""
    groups: dict[str, str] = {}
    for view in views:
        image = _path_from(table, view)
        if image != image.strip() or set(image) & set("\\\n\r") or not is_text(f"{table.absolute()}{image}"):
            shown = os.fsencode(view.image.absolute()).decode(errors="backslashreplace")
            raise InputError(
                f"{shown!r} cannot be written in {table.name}: its path is not UTF-8, or has a backslash, a line break"
                " or a space at its end. Rename it"
            )
        key = id_of("group", str(inert(view.group)).strip())
        if view.group and (not key or groups.setdefault(key, view.group) != view.group):
            other = f"as one with {groups[key]!r}" if key else "as empty"
            raise InputError(f"{view.image}: the group {view.group!r} would be read back {other}. Rename it")


def table_of(path: Path, views: Sequence[View]) -> bytes:
    """What a groups.csv at `path` holds for these views."""
    rows = []
    for view in views:
        labels = [_path_from(path, view), view.group, view.camera, view.split, view.role]
        rows += [[*labels, member.person, *(round(edge, 1) for edge in member.box)] for member in view.members]
    return csv_bytes([*LABELS, *CORNERS], rows)


def write_table(path: Path, views: Sequence[View]) -> None:
    write_together({path: table_of(path, views)})
