"""The people in a source's keyframes: those frames, some time apart, that the detector is run on."""

from collections.abc import Iterable, Iterator
from itertools import batched
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F

from grouprw.data.pictures import verify
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.models.encoders.histograms import CROP_SIZE, ColourHistograms
from grouprw.perception.detector import PersonDetector, could_show_people
from grouprw.tracking.video import Frame


class Keyframe(NamedTuple):
    number: int
    seconds: float
    extent: tuple[int, int]
    """Width and height."""
    boxes: np.ndarray
    """(n, 4)"""
    confidence: np.ndarray
    """(n,)"""
    looks: np.ndarray
    """(n, D) colour histograms of unit length."""


def people_in(chosen: Iterable[tuple[Frame, np.ndarray]], path: Path, detector: PersonDetector) -> Iterator[Keyframe]:
    """Only one batch of pictures is held at a time. Detections are cached, so a second run goes on from the first."""
    histograms, extent = ColourHistograms(), None
    for batch in batched(chosen, detector.batch_size, strict=False):
        views = verify([View(path, (), pixels=pixels) for _, pixels in batch])
        for (frame, _), view in zip(batch, views, strict=True):
            if view.extent != (extent := extent or view.extent) or not could_show_people(view):
                raise InputError(
                    f"{path}: frame {frame.number} is {view.extent[0]} x {view.extent[1]}, which is too narrow to show"
                    " people or not the size of the first. A source is the footage of one camera"
                )
        found = dict(detector.results_of(views))
        for (frame, pixels), view in zip(batch, views, strict=True):
            boxes, confidence = detector.boxes_in(view, found[view])
            yield Keyframe(
                frame.number, frame.seconds, view.extent, boxes, confidence, looks_of(pixels, boxes, histograms)
            )


def looks_of(pixels: np.ndarray, boxes: np.ndarray, histograms: ColourHistograms) -> np.ndarray:
    if not len(boxes):
        return np.zeros((0, np.prod(histograms.feature_shape)), np.float32)
    crops = [cv2.resize(pixels[y1:y2, x1:x2], CROP_SIZE[::-1]) for x1, y1, x2, y2 in boxes.round().astype(int)]
    return F.normalize(histograms(torch.from_numpy(np.stack(crops))).flatten(1)).numpy()
