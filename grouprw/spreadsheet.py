"""CSV files in which text stays text when a spreadsheet opens them."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from grouprw.storage import write_text


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows([header, *([_inert(cell) for cell in row] for row in rows)])
    write_text(path, text.getvalue())
