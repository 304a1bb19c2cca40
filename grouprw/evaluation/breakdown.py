"""Where the errors are: a test's figures by the kind of query and of match."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import NamedTuple

import numpy as np

from grouprw.data.view import View, covered_shares
from grouprw.evaluation.evaluate import Results

SIZES, COVERED, HEIGHTS = (2, 3, 4, 5, 7), (5, 15, 30), (64, 96, 128, 192, 256)
"""Where one slice ends and the next begins: in people, percent and pixels."""
CHANGES = "none", "someone left", "someone joined", "both", "unknown, for unlabelled people"

type Label = tuple[object, str]
"""A slice's place in its aspect's order, and its name."""


class Slice(NamedTuple):
    aspect: str
    name: str
    queries: int
    rank1: float
    mAP: float


def left_and_joined(query: View, match: View) -> tuple[list[str], list[str]]:
    """The labelled people who are only in the query, and those who are only in its match."""
    first, second = set(query.people) - {""}, set(match.people) - {""}
    return sorted(first - second), sorted(second - first)


def occlusion_of(view: View) -> float:
    """The mean percent of a person's box that is covered by those whose feet are lower in the picture."""
    covered, nearer = covered_shares(view.boxes)
    return 100 * float(1 - (1 - covered * nearer).prod(1).mean())


def height_of(view: View) -> float:
    """The mean height of its people, in pixels."""
    return fmean(member.box[3] - member.box[1] for member in view.members)


def _binned(value: float, edges: Sequence[int], unit: str) -> Label:
    place = bisect_right(edges, value)
    if place in (0, len(edges)):
        return place, f"{edges[-1]}{unit} or more" if place else f"under {edges[0]}{unit}"
    low, high = edges[place - 1], edges[place] - (not unit)
    return place, f"{low} to {high}{unit}" if high > low else str(low)


def _change(query: View, match: View) -> Label:
    left, joined = left_and_joined(query, match)
    place = bool(left) + 2 * bool(joined) or 4 * ("" in query.people + match.people)
    return place, CHANGES[place]


def breakdown(results: Results, views: Sequence[View]) -> list[Slice]:
    """`views` are the task's, with their own boxes.

    A slice is a test of its own, in which the matches that lie in other slices are left out of the gallery.
    """
    occlusion, height = cache(occlusion_of), cache(height_of)
    queries, gallery = results.task.sides(views)
    found = defaultdict[str, defaultdict[Label, list[tuple[bool, float]]]](lambda: defaultdict(list))
    for query, result in zip(queries, results.queries, strict=True):
        wrong_ahead = defaultdict[tuple[str, Label], list[int]](list)
        for earlier, (column, rank) in enumerate(zip(result.matches, result.ranks, strict=True)):
            pair = query, gallery[column]
            cameras = " to ".join(view.camera or "unknown" for view in pair)
            labels = {
                "people in the query": _binned(len(query), SIZES, ""),
                "change of members": _change(*pair),
                "cameras": (cameras, cameras),
                "occlusion": _binned(max(map(occlusion, pair)), COVERED, "%"),
                "crop height": _binned(min(map(height, pair)), HEIGHTS, " px"),
            }
            for key in labels.items():
                wrong_ahead[key].append(rank - earlier - 1)
        for (aspect, label), ahead in wrong_ahead.items():
            found[aspect][label].append((ahead[0] == 0, fmean(n / (n + wrong) for n, wrong in enumerate(ahead, 1))))
    return [
        Slice(aspect, label[1], len(own[label]), *(100 * np.mean(own[label], 0)).round(2).tolist())
        for aspect, own in found.items()
        for label in sorted(own)
    ]
