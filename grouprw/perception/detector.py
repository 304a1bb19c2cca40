"""Finding people in pictures (section III-B of the multi-granularity paper, with a current detector)."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import nms

from grouprw.data.members import Member
from grouprw.data.settings import DetectorSettings
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.perception.predictor import PicturePredictor

SAME_BOX = 0.7
"""Boxes that overlap more than this (IoU) are one person found twice."""


def could_show_people(extent: tuple[int, int]) -> bool:
    """A detector shrinks a very narrow picture to nothing."""
    return min(extent) >= max(8, max(extent) / 40)


class PersonDetector(PicturePredictor):
    kind = "detection"
    auto_class = "AutoModelForObjectDetection"
    batch_sizes: ClassVar = {"cpu": 1, "cuda": 8}
    precision = "32-true"  # in bf16, boxes move by up to a fifth

    def __init__(self, settings: DetectorSettings) -> None:
        super().__init__(settings.model)
        self.threshold = settings.threshold

    def preprocess(self, pixels: np.ndarray) -> Tensor:
        size = self.size_for(pixels)
        inputs = self.processor(images=pixels, size=size, input_data_format="channels_last", return_tensors="pt")
        return inputs["pixel_values"][0]

    def size_for(self, pixels: np.ndarray) -> dict[str, int]:
        """The size at which a picture is searched, in the processor's terms."""
        return {name: side for name, side in dict(self.processor.size).items() if side}

    def predict_step(self, batch: Tensor) -> Sequence[Tensor]:
        """(n, 5) for each picture: x1 y1 x2 y2 as shares of its sides, and confidence. No threshold applies yet."""
        labels = [number for number, name in self.network.config.id2label.items() if name.lower() == "person"]
        if not labels:
            raise InputError(f"the detector {self.model_name} has no class named person")
        outputs = self.network(pixel_values=batch)
        return [
            torch.cat([found["boxes"], found["scores"][:, None]], 1)[found["labels"] == labels[0]]
            for found in self.processor.post_process_object_detection(outputs, threshold=0)
        ]

    def detect(self, views: Sequence[View]) -> list[list[Member]]:
        """Everyone in each verified view's picture."""
        found = iter(self.apply_to([view for view in views if could_show_people(view.extent)], self._people))
        return [next(found) if could_show_people(view.extent) else [] for view in views]

    def boxes_in(self, extent: tuple[int, int], found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, 4) boxes in pixels and (n,) confidences, from the result for a picture of this width and height."""
        boxes = torch.from_numpy(found[:, :4].clip(0, 1) * np.tile(extent, 2)).round(decimals=1)
        confidence = torch.from_numpy(found[:, 4]).double()
        kept = ((confidence >= self.threshold) & (boxes[:, 2:] - boxes[:, :2] >= 2).all(1)).nonzero()[:, 0]
        kept = kept[nms(boxes[kept], confidence[kept], SAME_BOX)]
        return boxes[kept].numpy(), confidence[kept].numpy()

    def _people(self, view: View, found: np.ndarray) -> list[Member]:
        return [Member(tuple(box), "", str(view.image)) for box in self.boxes_in(view.extent, found)[0].tolist()]
