"""Reliability diagrams as SVG: how often a first match is right, against the probability that it was given."""

from collections.abc import Mapping, Sequence

from grouprw.report.svg import COLOURS, document, text

type Bins = Sequence[tuple[float, float, int]]
"""The mean probability, the share that is right, and the number of answers."""
LEFT, TOP, SIDE, BELOW = 70, 36, 200, 50


def _panel(title: str, bins: Bins) -> list[str]:
    def place(said: float, right: float) -> tuple[float, float]:
        return round(LEFT + SIDE * said, 1), round(TOP + SIDE * (1 - right), 1)

    marks = [text(LEFT, TOP - 14, title), text(LEFT + SIDE / 2, TOP + SIDE + 36, "probability given", "middle")]
    marks.append(f'<g transform="translate(20 {TOP + SIDE / 2}) rotate(-90)">{text(0, 0, "right", "middle")}</g>')
    marks.append(f'<path d="M{LEFT} {TOP}h{SIDE}v{SIDE}h-{SIDE}zm0 {SIDE}l{SIDE} -{SIDE}" fill="none" stroke="#bbb"/>')
    for share in (0, 0.5, 1):
        x, y = place(share, share)
        marks += [text(x, TOP + SIDE + 18, f"{share:.0%}", "middle"), text(LEFT - 6, y + 4, f"{share:.0%}", "end")]
    points, total = [place(said, right) for said, right, _ in bins], sum(count for *_, count in bins)
    marks.append(f'<polyline points="{" ".join(f"{x},{y}" for x, y in points)}" fill="none" stroke="{COLOURS[0]}"/>')
    for (x, y), (*_, count) in zip(points, bins, strict=True):
        marks.append(f'<circle cx="{x}" cy="{y}" r="{2 + 10 * (count / total) ** 0.5:.1f}" fill="{COLOURS[0]}"/>')
    return marks


def reliability_plot(panels: Mapping[str, Bins]) -> str:
    """Three panels to a row. A larger dot holds more answers."""
    marks, width, height = [], LEFT + SIDE + 24, TOP + SIDE + BELOW
    for number, (title, bins) in enumerate(panels.items()):
        row, column = divmod(number, 3)
        marks += [f'<g transform="translate({column * width} {row * height})">', *_panel(title, bins), "</g>"]
    return document(min(len(panels), 3) * width, (len(panels) + 2) // 3 * height, marks)
