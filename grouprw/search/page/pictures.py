"""One small picture of each view, over which the page draws its boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from grouprw.data.pictures import in_threads, pixels_of
from grouprw.data.view import View, by_picture
from grouprw.progress import progress
from grouprw.report.drawing import MARGIN, frame

LARGEST, NARROWEST = (440, 260), 140
STEPS = (1, 75), (1, 45), (0.7, 45), (0.5, 35), (0.3, 30)
"""Scales and qualities, of which a picture gets the first that fits its share of the page."""


class Picture(NamedTuple):
    webp: bytes
    size: tuple[int, int]
    boxes: np.ndarray
    """(n, 4) within `size`."""


def pictures_of(views: Sequence[View], most_bytes: int) -> dict[View, Picture]:
    def of_one(positions: list[int]) -> dict[View, Picture]:
        pixels = pixels_of(views[positions[0]])
        return {views[position]: _picture(views[position], pixels, most_bytes) for position in positions}

    files = by_picture(views)
    drawn = progress(in_threads(of_one, files), "Drawing the page", len(files))
    return {view: picture for some in drawn for view, picture in some.items()}


def _picture(view: View, pixels: np.ndarray, most_bytes: int) -> Picture:
    x1, y1, x2, y2 = view.outline
    sides = MARGIN * np.array([x2 - x1, y2 - y1])
    width, height = (sides * min(*LARGEST / sides, 3)).round().clip(NARROWEST).astype(int).tolist()
    shown, boxes = frame(view, pixels, (width, height))
    for scale, quality in STEPS:
        smaller = cv2.resize(shown[..., ::-1], None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        if len(webp := cv2.imencode(".webp", smaller, [cv2.IMWRITE_WEBP_QUALITY, quality])[1]) <= most_bytes:
            break
    return Picture(webp.tobytes(), (width, height), boxes)
