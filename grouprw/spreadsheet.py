"""CSV files in which text stays text when a spreadsheet opens them."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

FORMULA = re.compile(r"'*\s*[=+@-]")
"""What a spreadsheet would run, after any quotes that are part of the text."""


def inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and FORMULA.match(cell) else cell


def as_written(cell: str) -> str:
    """The text that `inert` was given."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def csv_bytes(header: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([header, *(map(inert, row) for row in rows)])
    return text.getvalue().encode(errors="backslashreplace")
