"""A pretrained model that runs once on each picture, behind a cache on disk."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from lightning.pytorch import LightningModule
from torch import Tensor

from grouprw.data.pictures import in_threads, pixels_of
from grouprw.data.view import View, by_picture
from grouprw.errors import loading
from grouprw.hardware import autocast, fastest_precision, gather, my_share
from grouprw.progress import progress
from grouprw.storage import atomic, cache_folder, digest, folder_digest

T = TypeVar("T")


def _revision(model: str) -> object:
    """What changes when the model's weights do: the hub's commit, or a folder's contents."""
    if Path(model).is_dir():
        return folder_digest(Path(model))
    return Path(hf_hub_download(model, "config.json")).parent.name


class PicturePredictor(LightningModule, ABC):
    """Results are keyed by the picture's bytes, the model's revision and `variant`.

    Each is saved as soon as it is known, so the work can be interrupted. The weights are loaded only on a miss.
    """

    kind: ClassVar[str]
    auto_class: ClassVar[str]
    """The transformers class that loads the model."""
    batch_sizes: ClassVar[dict[str, int]]

    def __init__(self, model: str, *variant: object) -> None:
        super().__init__()
        self.model_name = model
        self.network: Any = None
        self.processor: Any = None
        with loading(model):
            self.folder = cache_folder(self.kind) / digest(_revision(model), *variant)

    @abstractmethod
    def preprocess(self, pixels: np.ndarray) -> Tensor:
        """(3, H, W) input of the network. Pictures of one size must give inputs of one size."""

    @abstractmethod
    def predict_step(self, batch: Tensor) -> Sequence[Tensor]:
        """One result for each input in `batch`."""

    def load(self) -> None:
        import transformers  # seconds of start-up, which a run with a full cache need not pay

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        with loading(self.model_name):
            self.processor = transformers.AutoImageProcessor.from_pretrained(self.model_name, trust_remote_code=False)
            network = getattr(transformers, self.auto_class).from_pretrained(self.model_name, trust_remote_code=False)
        self.network = network.to(self.device, memory_format=torch.channels_last).eval()

    def apply_to(self, views: Sequence[View], read: Callable[[View, np.ndarray], T]) -> list[T]:
        """`read(view, its picture's result)` for every view. The processes share the pictures."""
        pictures = my_share(by_picture(views))
        self._fill_cache([views[positions[0]] for positions in pictures])
        found = []
        for positions in pictures:
            result = np.load(self.path_of(views[positions[0]]))
            found += [(position, read(views[position], result)) for position in positions]
        return [value for _, value in sorted(gather(found), key=lambda item: item[0])]

    def path_of(self, view: View) -> Path:
        return self.folder / f"{view.digest}.npy"

    @torch.no_grad()
    def _fill_cache(self, views: list[View]) -> None:
        missing = sorted((view for view in views if not self.path_of(view).exists()), key=lambda view: view.extent)
        if not missing:
            return
        if self.network is None:
            self.load()
        inputs = in_threads(lambda view: (view, self.preprocess(pixels_of(view))), missing, ahead=16)
        shown = progress(inputs, self.kind.capitalize(), len(missing))
        with autocast(self.device, fastest_precision(self.device)):
            # No padding: it would make a picture's result depend on its neighbours in the batch.
            for _, alike in groupby(shown, key=lambda item: item[1].shape):
                while batch := list(islice(alike, self.batch_sizes.get(self.device.type, 1))):
                    stacked = torch.stack([tensor for _, tensor in batch])
                    results = self.predict_step(stacked.to(self.device, memory_format=torch.channels_last))
                    for (view, _), result in zip(batch, results, strict=True):
                        with atomic(self.path_of(view)) as file:
                            np.save(file, result.cpu().numpy())
