"""CSV files in which text stays text when a spreadsheet opens them."""

import codecs
import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import IO

FORMULA = re.compile(r"'*\s*[=+@-]")
"""What a spreadsheet would run, after any quotes that are part of the text."""


def inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def as_written(cell: str) -> str:
    """The text that `inert` was given."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def write_csv(file: IO[bytes], header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A row at a time, so that a long table is never held whole."""
    writer = csv.writer(codecs.getwriter("utf-8")(file, "backslashreplace"))
    writer.writerow(header)
    writer.writerows(map(inert, row) for row in rows)


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    write_csv(file := io.BytesIO(), header, rows)
    return file.getvalue()
