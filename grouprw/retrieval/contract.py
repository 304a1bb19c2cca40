"""The contract that a method fills: describe views, then compare described queries with a described gallery.

Nothing that crosses it holds a label or a file name.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from lightning.pytorch import LightningModule
from torch import Tensor
from torch_geometric.data import Batch

from grouprw.scene.settings import DepthSettings


@dataclass(frozen=True)
class Needs:
    """What has to be prepared for a method."""

    crop_size: tuple[int, int]
    depth: DepthSettings
    veil: float = 0
    """How far to fade what a nearer person's box covers, from 0 to 1."""
    whole_view: bool = False
    """One crop around everyone, in place of one for each person."""


@dataclass(frozen=True)
class Descriptions:
    """Described views, ragged: one view's people follow another's."""

    features: Tensor
    """(N, P, D), every part of unit length."""
    layout: Tensor
    """(N, 5): x1 y1 x2 y2 in units of the picture's diagonal, then nearness."""
    sizes: Tensor
    """(V,) people in each view."""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Tensor:
        """(V,) position of each view's first person."""
        return self.sizes.cumsum(0) - self.sizes

    @cached_property
    def owners(self) -> Tensor:
        """(N,) each person's view."""
        return torch.repeat_interleave(self.sizes)

    def members(self, views: Tensor, size: int) -> Tensor:
        """(V, n) positions of the people of `views` (V,), all of which have `size` people."""
        return self.starts[views, None] + torch.arange(size, device=views.device)

    def people_of(self, views: Tensor) -> Tensor:
        """(N,) positions of the people of `views` (V,), in that order."""
        sizes = self.sizes[views]
        shifts = (self.starts[views] - sizes.cumsum(0) + sizes).repeat_interleave(sizes)
        return shifts + torch.arange(len(shifts), device=views.device)

    def select(self, views: Tensor) -> "Descriptions":
        if len(views) == len(self) and bool((views.diff() == 1).all()):
            return self
        people = self.people_of(views)
        return Descriptions(self.features[people], self.layout[people], self.sizes[views])

    def blocks(self, views: Tensor, other: "Descriptions", entries: int = 2**25) -> Iterator[Tensor]:
        """Runs of `views` whose people, against all of `other`'s, make about `entries` similarities."""
        block = (self.sizes[views].cumsum(0) - 1) // max(entries // len(other.features), 1)
        yield from views.split(block.unique_consecutive(return_counts=True)[1].tolist())


class Candidates(NamedTuple):
    """The subgraphs of a query that a method weighed."""

    members: np.ndarray
    """(C, n) booleans."""
    affinity: np.ndarray
    """(C,) mean affinity with the gallery view."""
    odds: np.ndarray
    """(C,) the probability that each is the group."""


class Explanation(NamedTuple):
    """Why one query and one gallery view scored as they did."""

    matches: np.ndarray
    """(n, m): from 0 to 1, how sure the method is of each match that it made, and 0 elsewhere."""
    query_weights: np.ndarray
    """(n,) from 0 to 1: how much each person counted."""
    gallery_weights: np.ndarray
    """(m,)"""
    candidates: Candidates | None = None


class Comparison(Protocol):
    """One set of queries against one gallery."""

    def scores(self, queries: Tensor) -> Tensor:
        """(Q, G) for the queries at these positions (Q,). Higher is better."""

    def explain(self, queries: Tensor, gallery: Tensor) -> list[Explanation]:
        """One explanation for each pair of positions, (B,) and (B,)."""


class Method(LightningModule, ABC):
    """An untrained method is built as `Method(settings, encoder)`, where `encoder` is a trained method or None."""

    weights_mean: ClassVar[str]
    """What the weights of its explanations are, as a caption."""
    needs: Needs

    @abstractmethod
    def describe(self, views: Batch) -> Tensor:
        """(N, P, D) parts of unit length, from `views.crops` (N, H, W, 3) in RGB bytes and `views.layout` (N, 5)."""

    @abstractmethod
    def compare(self, queries: Descriptions, gallery: Descriptions) -> Comparison:
        """Every process calls this together, with the same descriptions."""


class TrainedMethod(Method):
    """Built as `TrainedMethod(settings, pretrained)`. Its `training_step` takes a `TrainingBatch` and returns `loss`
    and other tensors to log. It keeps whatever depends on the training identities under `classifier`."""

    @abstractmethod
    def start_training(self, identities: int, steps: int, seed: int) -> None:
        """Called once before `Trainer.fit`."""
