"""Person crops, and label-free batches of them for an encoder to describe."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from grouprw.data.pictures import in_threads, pixels_of
from grouprw.data.view import View, by_picture

type Size = tuple[int, int]
"""Height and width."""
GREY = 120
LEAST_CONTRAST = 1.5
"""In grey levels, between the cells of a crop that shows something."""


def cut(pixels: np.ndarray, view: View, size: Size, veil: float) -> list[np.ndarray]:
    """The members' pixels under their occlusion masks, shrunk where they exceed `size` and never enlarged.

    A crop that shows nothing is painted grey all over, so that no mask can give it a look.
    """
    crops, boxes = [], np.floor(view.boxes + 0.5).astype(int)
    for x1, y1, x2, y2 in boxes:
        fitted = min(x2 - x1, size[1]), min(y2 - y1, size[0])
        crop = cv2.resize(pixels[y1:y2, x1:x2], fitted, interpolation=cv2.INTER_AREA)
        crops.append(np.full_like(crop, GREY) if _is_blank(crop) else crop)
    for crop, box in zip(crops, boxes, strict=True) if view.foreground else ():
        _keep_only(crop, box, np.array(view.foreground))
    if veil and view.inverse_depth:
        others = np.reshape(view.in_front, (-1, 4))
        for crop, box, inverse_depth in zip(crops, boxes, view.inverse_depth, strict=True):
            _fade(crop, box, np.concatenate([boxes[np.greater(view.inverse_depth, inverse_depth)], others]), veil)
    return crops


def _is_blank(crop: np.ndarray) -> bool:
    """Whether it is of one colour, apart from the noise of single pixels, which averaging over cells removes."""
    between = cv2.meanStdDev(cv2.resize(crop, (3, 6), interpolation=cv2.INTER_AREA))[1].max()
    return bool(between < LEAST_CONTRAST or 6 * between < cv2.meanStdDev(crop)[1].max())


def _corners_in(crop: np.ndarray, box: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """(n, 2, 2) where `boxes` (n, 4) lie in the crop of `box` (4,)."""
    extent = np.array(crop.shape[1::-1])
    top_left, bottom_right = box[:2], box[2:]
    corners = (boxes.reshape(-1, 2, 2) - top_left) * extent / (bottom_right - top_left)
    return corners.clip(0, extent)


def _keep_only(crop: np.ndarray, box: np.ndarray, people: np.ndarray) -> None:
    """Paint grey, in place, whatever lies outside the ellipses in the boxes `people` (n, 4)."""
    inside = np.zeros(crop.shape[:2], np.uint8)
    for first, last in _corners_in(crop, box, people):
        cv2.ellipse(inside, ((first + last) / 2, last - first, 0), 1, cv2.FILLED)
    crop[inside == 0] = GREY


def _fade(crop: np.ndarray, box: np.ndarray, in_front: np.ndarray, veil: float) -> None:
    """Move toward grey, in place, whatever the boxes `in_front` (n, 4) cover of the crop of `box` (4,)."""
    covered = np.zeros(crop.shape[:2], np.uint8)
    for (x1, y1), (x2, y2) in _corners_in(crop, box, in_front).round().astype(int):
        covered[y1:y2, x1:x2] = 1
    if covered.any():
        cv2.copyTo(cv2.convertScaleAbs(crop, alpha=1 - veil, beta=veil * GREY), covered, crop)


def stretch(crop: np.ndarray, size: Size) -> np.ndarray:
    return cv2.resize(crop, size[::-1])


def cut_all(
    views: Sequence[View], size: Size, veil: float, stretched: bool = False
) -> Iterator[tuple[int, list[np.ndarray]]]:
    """Each view's position and crops, decoding every picture once."""

    def one_picture(positions: list[int]) -> list[tuple[int, list[np.ndarray]]]:
        pixels = pixels_of(views[positions[0]])
        cuts = [(position, cut(pixels, views[position], size, veil)) for position in positions]
        return [(position, [stretch(crop, size) for crop in own]) for position, own in cuts] if stretched else cuts

    for picture in in_threads(one_picture, by_picture(views)):
        yield from picture


def layout_of(view: View) -> np.ndarray:
    """(n, 5): each box in units of the picture's diagonal, then its inverse depth, which is 1 where depth is off."""
    return np.c_[view.boxes / np.hypot(*view.extent), view.inverse_depth or np.ones(len(view))].astype(np.float32)


class CropBatch(NamedTuple):
    """Some views, ragged: one view's people follow another's."""

    crops: Tensor
    """(N, H, W, 3) RGB bytes."""
    layout: Tensor
    """(N, 5), as `layout_of` gives it."""
    sizes: Tensor
    """(V,) people in each view."""
    positions: Tensor
    """(V,) where each view stands among those of its split."""


def plan_batches(views: Sequence[View], people: int) -> list[list[int]]:
    """Positions of the views, in runs of about `people` people. The views of one picture follow each other."""
    batches: list[list[int]] = []
    count = people
    for position in (position for picture in by_picture(views) for position in picture):
        if count >= people:
            batches.append([])
            count = 0
        batches[-1].append(position)
        count += len(views[position])
    return batches


def crop_batches(views: Sequence[View], plan: Sequence[list[int]], size: Size, veil: float) -> Iterator[CropBatch]:
    """The batches of a plan, or of some part of one. An empty run of positions gives a batch of nobody."""
    cuts = cut_all([views[position] for positions in plan for position in positions], size, veil, stretched=True)
    for positions in plan:
        crops = [crop for _, own in islice(cuts, len(positions)) for crop in own]
        layout = np.concatenate([np.empty((0, 5), np.float32), *(layout_of(views[position]) for position in positions)])
        yield CropBatch(
            torch.from_numpy(np.array(crops, np.uint8).reshape(-1, *size, 3)),
            torch.from_numpy(layout),
            torch.tensor([len(views[position]) for position in positions], dtype=torch.long),
            torch.tensor(positions, dtype=torch.long),
        )
