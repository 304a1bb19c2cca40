"""Person crops, and label-free batches of them for a method to describe."""

from collections.abc import Iterator, Sequence

import cv2
import numpy as np
import torch
from torch_geometric.data import Batch, Data

from grouprw.data.pictures import in_threads, pixels_of
from grouprw.data.view import View, by_picture

Size = tuple[int, int]
"""Height and width."""
GREY = 120


def cut(pixels: np.ndarray, view: View, size: Size, veil: float) -> list[np.ndarray]:
    """The members' pixels, shrunk where they exceed `size` and never enlarged, so that a training set fits in RAM."""
    crops, boxes = [], np.floor(view.boxes + 0.5).astype(int)
    for x1, y1, x2, y2 in boxes:
        fitted = min(x2 - x1, size[1]), min(y2 - y1, size[0])
        crops.append(cv2.resize(pixels[y1:y2, x1:x2], fitted, interpolation=cv2.INTER_AREA))
    if veil and view.nearness:
        for crop, box, nearness in zip(crops, boxes, view.nearness, strict=True):
            _fade(crop, box, boxes[np.greater(view.nearness, nearness)], veil)
    return crops


def _fade(crop: np.ndarray, box: np.ndarray, in_front: np.ndarray, veil: float) -> None:
    """Move toward grey, in place, whatever the boxes `in_front` (n, 4) cover of the crop of `box` (4,)."""
    extent, covered = np.array(crop.shape[1::-1]), np.zeros(crop.shape[:2], np.uint8)
    corners = ((in_front.reshape(-1, 2, 2) - box[:2]) * extent / (box[2:] - box[:2])).clip(0, extent)
    for (x1, y1), (x2, y2) in corners.round().astype(int):
        covered[y1:y2, x1:x2] = 1
    if covered.any():
        cv2.copyTo(cv2.convertScaleAbs(crop, alpha=1 - veil, beta=veil * GREY), covered, crop)


def stretch(crop: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(crop, size[::-1])


def cut_all(views: Sequence[View], size: Size, veil: float) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Each view's position and crops, decoding every picture once."""

    def one_picture(positions: list[int]) -> list[tuple[int, list[np.ndarray]]]:
        pixels = pixels_of(views[positions[0]])
        return [(position, cut(pixels, views[position], size, veil)) for position in positions]

    for picture in in_threads(one_picture, by_picture(views)):
        yield from picture


def layout_of(view: View) -> np.ndarray:
    """(n, 5): each box in units of the picture's diagonal, then its nearness, which is 1 where depth is off."""
    return np.c_[view.boxes / np.hypot(*view.extent), view.nearness or np.ones(len(view))].astype(np.float32)


def crop_batches(views: Sequence[View], size: Size, veil: float, people: int) -> Iterator[tuple[list[int], Batch]]:
    """Positions of views, and their ragged batch of about `people` crops (N, H, W, 3) and layout (N, 5)."""
    waiting: dict[int, Data] = {}
    count = 0
    for position, crops in cut_all(views, size, veil):
        waiting[position] = Data(
            crops=torch.from_numpy(np.stack([stretch(crop, size) for crop in crops])),
            layout=torch.from_numpy(layout_of(views[position])),
            num_nodes=len(crops),
        )
        count += len(crops)
        if count >= people:
            yield list(waiting), Batch.from_data_list(list(waiting.values()))
            waiting, count = {}, 0
    if waiting:
        yield list(waiting), Batch.from_data_list(list(waiting.values()))
