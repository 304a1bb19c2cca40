"""The numbers of a table as boxes in pixels, and the signs that they mean something else."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from grouprw.data.decoding import longer_side
from grouprw.data.readers.labels import Rows
from grouprw.errors import InputError

NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d{1,2})?")
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
PERCENT = 110
"""A loose box may reach a little past its picture."""


def numbers_in(cells: list[str], columns: Sequence[str], origins: Sequence[str]) -> np.ndarray:
    """(N, 4). A mark before exactly three digits is decimal only where other cells of the file settle it."""
    texts = dict.fromkeys(cells, 0.0)
    decimal_marks = {mark for text in texts for mark in ".," if mark in text and not THOUSANDS.fullmatch(text)}

    def refusal(text: str, cause: str) -> InputError:
        row, column = divmod(cells.index(text), 4)
        return InputError(f"{origins[row]}: {columns[column]} is {text!r}, {cause}")

    for text in texts:
        if not NUMBER.fullmatch(text):
            raise refusal(text, "a percentage; give pixels" if text.endswith("%") else "not a number")
        if THOUSANDS.fullmatch(text) and text[-4] not in (decimal_marks or "."):
            advice = "save the numbers without a thousands separator"
            raise refusal(text, f"where {text[-4]!r} could mark thousands or decimals; {advice}")
        texts[text] = float(text.replace(",", "."))
    return np.fromiter(map(texts.get, cells), float, len(cells)).reshape(-1, 4)


def corners_of(numbers: np.ndarray, columns: Sequence[str], path: Path, origins: Sequence[str]) -> np.ndarray:
    """(N, 4) x1 y1 x2 y2, from the numbers under one of `columns.BOXES`."""
    first, second = numbers[:, :2], numbers[:, 2:]
    if columns[2] != "w":
        if (reversed_ := (second < first).any(1)).any():
            raise InputError(
                f"{origins[int(reversed_.argmax())]}: {columns[2]} or {columns[3]} is less than {columns[0]} or"
                f" {columns[1]}. If the boxes are x y w h, name the columns so"
            )
        return numbers
    widths, heights = second.T
    if len(numbers) >= 8 and (second > first).all() and np.median(widths / heights) > 0.8:
        raise InputError(
            f"{path}: w exceeds x and h exceeds y in every row, and the people come out as wide as they are tall,"
            " so the boxes look like corners; if they are, name the columns x1 y1 x2 y2"
        )
    corner = first - second / 2 if columns[0] == "cx" else first
    return np.c_[corner, corner + second]


def require_pixels(corners: np.ndarray, path: Path, rows: Rows, otherwise: str = "") -> None:
    """`otherwise` says what to do if they are pixels after all."""
    if (largest := corners.max()) > PERCENT:
        return
    if 0 < largest <= 1.5:
        raise InputError(f"{path}: every coordinate is about 1 or less, so the boxes look normalised; give pixels")
    sample = list(dict.fromkeys(rows.image))[:25]
    if (side := statistics.median(longer_side(Path(image)) for image in sample)) >= 2 * PERCENT:
        raise InputError(
            f"{path}: every coordinate is about 100 or less, in pictures of {side:.0f} pixels, so the boxes look like"
            f" percentages; give pixels{otherwise}"
        )
