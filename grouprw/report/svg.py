"""What the plots share."""

from collections.abc import Sequence
from html import escape

FONT = 'font-family="sans-serif" font-size="13"'
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#000000")


def text(x: float, y: float, words: object, anchor: str = "start") -> str:
    printable = "".join(filter(str.isprintable, str(words)))
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(printable)}</text>'


def document(width: int, height: int, marks: Sequence[str]) -> str:
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" {FONT}>'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *marks, "</svg>\n"])
