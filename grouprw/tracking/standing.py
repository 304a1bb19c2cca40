"""Who stands together in a single picture, which shows no motion to go by."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from grouprw.data.view import areas_of, shared_areas
from grouprw.tracking.ground import STATURE

CLOSE, NEAR = 1.3, 2.0
"""In metres: neighbours in a group are close, and anyone also joins their nearest neighbour if that one is near."""
LOOSE = 3.0
"""That reach, if it leaves nobody out: the picture is then taken to be one of a single group."""
FORESHORTENING = 2, 5
"""The least and the most metres on the ground for a metre up the picture."""
COVERED = 0.5
"""Someone who is covered so far may be cut off above the feet, and is placed by their head."""


def standing_together(boxes: np.ndarray, width: int) -> list[list[int]]:
    """The positions in `boxes` (n, 4) of each group's people, and of each person alone. `width` is the picture's."""
    distance = ground_distances(boxes, width)
    np.fill_diagonal(distance, np.inf)
    nearest = distance == distance.min(1, keepdims=True)
    for reach in (LOOSE, NEAR):
        count, groups = connected_components((distance < CLOSE) | (nearest & (distance < reach)), directed=False)
        if count == 1:
            break
    return [np.flatnonzero(groups == group).tolist() for group in dict.fromkeys(groups)]


def ground_distances(boxes: np.ndarray, width: int) -> np.ndarray:
    """(n, n) in about metres. The more two people's heights differ with their feet's rows, the lower the camera is."""
    x1, y1, x2, y2 = boxes.T
    heights = y2 - y1
    taller = np.maximum.outer(heights, heights)
    across, feet, heads, sizes = (np.abs(each[:, None] - each) for each in ((x1 + x2) / 2, y2, y1, heights))
    common, areas, widths = shared_areas(boxes, boxes), areas_of(boxes), x2 - x1
    as_wide = np.minimum.outer(widths, widths) > 0.75 * np.maximum.outer(widths, widths)
    rows = np.where(as_wide & (common > COVERED * np.minimum.outer(areas, areas)), np.minimum(feet, heads), feet)
    # For a focal length of one picture width.
    foreshortening = ((sizes / feet.clip(1)).clip(max=1) * width / taller).clip(*FORESHORTENING)
    return np.asarray(np.hypot(across, foreshortening * rows) * STATURE / taller)
