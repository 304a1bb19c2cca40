"""CMC curves as SVG, a panel for each table."""

from itertools import cycle, product

from grouprw.report.svg import COLOURS, document, text
from grouprw.report.tables import Table

RANKS, LEFT, TOP, WIDTH, HEIGHT, LEGEND_LINE = 20, 60, 40, 420, 280, 18


def _x(rank: int) -> float:
    return LEFT + WIDTH * (rank - 1) / (RANKS - 1)


def _y(percent: float) -> float:
    return TOP + HEIGHT * (1 - percent / 100)


def _panel(table: Table) -> list[str]:
    marks = [text(LEFT, TOP - 16, table.title), text(LEFT + WIDTH / 2, _y(0) + 36, "rank", "middle")]
    for percent in range(0, 101, 20):
        marks.append(f'<path d="M{LEFT} {_y(percent):.1f}h{WIDTH}" stroke="#ddd"/>')
        marks.append(text(LEFT - 8, _y(percent) + 4, f"{percent}%", "end"))
    marks += [text(_x(rank), _y(0) + 18, rank, "middle") for rank in (1, 5, 10, 15, 20)]
    styles = cycle(product(("none", "6 3", "2 2"), COLOURS))
    for place, (row, (dashes, colour)) in enumerate(zip(table.rows, styles, strict=False)):
        curve = " ".join(f"{_x(rank):.1f},{_y(value):.1f}" for rank, value in enumerate(row.cmc(RANKS), 1))
        key = TOP + place * LEGEND_LINE
        stroke = f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
        marks.append(f'<path d="M{curve} M{LEFT + WIDTH + 20} {key}h24" {stroke}/>')
        marks.append(text(LEFT + WIDTH + 50, key + 4, row.label))
    return marks


def cmc_plot(tables: list[Table]) -> str:
    panels, top = [], 0
    for table in tables:
        panels += [f'<g transform="translate(0 {top})">', *_panel(table), "</g>"]
        top += TOP + max(HEIGHT + 50, LEGEND_LINE * len(table.rows))
    width = LEFT + WIDTH + 70 + 8 * max(len(row.label) for table in tables for row in table.rows)
    return document(width, top, panels)
