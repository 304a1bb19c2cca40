"""How near each person stands (section 3.1 of the random-walk paper)."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar

import cv2
import numpy as np
import torch
from torch import Tensor

from grouprw.data.view import View
from grouprw.perception.predictor import PicturePredictor
from grouprw.perception.settings import DepthSettings


class DepthEstimator(PicturePredictor):
    """Whole maps are cached and boxes are read from them afresh, so a changed box costs nothing and is never stale."""

    kind = "depth"
    auto_class = "AutoModelForDepthEstimation"
    batch_sizes: ClassVar = {"cpu": 2, "cuda": 16}

    def __init__(self, settings: DepthSettings) -> None:
        super().__init__(settings.model, settings.size)
        self.side = settings.size

    def preprocess(self, pixels: np.ndarray) -> Tensor:
        square = cv2.resize(pixels, (self.side, self.side), interpolation=cv2.INTER_AREA)
        standard = (square / 255 - self.processor.image_mean) / self.processor.image_std
        return torch.from_numpy(standard).permute(2, 0, 1).float()

    def predict_step(self, batch: Tensor) -> Sequence[Tensor]:
        """(H, W) maps from 0, the farthest point, to 1: the model's scale and shift differ for every picture."""
        maps = self.network(pixel_values=batch).predicted_depth.float()
        maps = maps - maps.amin((1, 2), keepdim=True)
        return (maps / maps.amax((1, 2), keepdim=True).clamp(min=1e-6)).half().unbind()


def inverse_depth_from_map(view: View, depth_map: np.ndarray) -> np.ndarray:
    """(n,) the map's mean over each box."""
    boxes = view.boxes / np.tile(view.extent, 2) * np.tile(depth_map.shape[::-1], 2)
    corners = np.c_[np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])].astype(int)
    return np.array([depth_map[y1:y2, x1:x2].mean(dtype=np.float32) for x1, y1, x2, y2 in corners])


def inverse_depth_from_boxes(view: View) -> np.ndarray:
    """(n,) the mean of a box's height and its lower edge: on level ground both are linear in inverse depth."""
    top, foot = view.boxes[:, 1::2].T / view.extent[1]
    return (foot - top + foot) / 2


def add_depth(views: Sequence[View], settings: DepthSettings, device: torch.device) -> list[View]:
    """The verified views with their `inverse_depth`."""
    if settings.source == "none" or not views:
        return list(views)
    if settings.source == "geometry":
        inverse_depth = [inverse_depth_from_boxes(view) for view in views]
    else:
        inverse_depth = DepthEstimator(settings).to(device).apply_to(views, inverse_depth_from_map)
    return [
        replace(view, inverse_depth=tuple(values.tolist())) for view, values in zip(views, inverse_depth, strict=True)
    ]


def cached_map(view: View, settings: DepthSettings) -> np.ndarray | None:
    """(H, W) the map that `add_depth` left for this view, if it made one on this node."""
    return DepthEstimator(settings).cached(view) if settings.source == "dpt" else None
