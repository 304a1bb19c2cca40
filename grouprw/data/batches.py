"""P x K training batches. Each is a function of the seed and the step alone.

So a resumed run continues with the batch that it would have had, and every process draws the same global batch,
of which it prepares every `world_size`-th crop.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from grouprw.data.augment import augment
from grouprw.data.crops import Size, cut_all, layout_of, stretch
from grouprw.data.dataset import repeated_groups
from grouprw.data.settings import DataSettings
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.hardware import rank, world_size
from grouprw.progress import progress


class TrainingBatch(NamedTuple):
    crops: Tensor
    """(this process's share of N, H, W, 3) bytes. Everything below covers the whole global batch."""
    layout: Tensor
    """(N, 5), as `layout_of` gives it."""
    people: Tensor
    """(N,) identities from 0, or -1 where unlabelled."""
    members: Tensor
    """(V, n) each view's positions among the N, padded with -1."""
    groups: Tensor
    """(V,)"""


class _Person(NamedTuple):
    crop: np.ndarray
    layout: np.ndarray
    identity: int


def identities(views: Sequence[View]) -> dict[str, int]:
    return {person: number for number, person in enumerate(sorted({p for view in views for p in view.people if p}))}


def steps_per_epoch(views: Sequence[View], settings: DataSettings) -> int:
    """An epoch shows every group once."""
    if len(groups := repeated_groups(views)) < 2:
        raise InputError(f"training needs two groups with two views each, and the training split has {len(groups)}")
    return math.ceil(len(groups) / settings.groups_per_batch)


class TrainingBatches(Dataset[TrainingBatch]):
    """Indexed by step. Pictures are decoded here, once."""

    def __init__(self, views: Sequence[View], size: Size, veil: float, settings: DataSettings, seed: int) -> None:
        self.size, self.settings, self.seed = size, settings, seed
        self.share = slice(rank(), None, world_size())
        self.epoch_steps = steps_per_epoch(views, settings)
        crops = dict(progress(cut_all(views, size, veil), "Cutting crops", len(views)))
        numbers, repeated = identities(views), repeated_groups(views)
        groups: dict[str, list[list[_Person]]] = {}
        for position, view in enumerate(views):
            labels = [numbers.get(person, -1) for person in view.people]
            groups.setdefault(view.group, []).append(list(map(_Person, crops[position], layout_of(view), labels)))
        self.groups = [group for name, group in groups.items() if name in repeated]
        self.everyone = [person for group in groups.values() for view in group for person in view]

    def __getitem__(self, step: int) -> TrainingBatch:
        rng = np.random.default_rng([self.seed, 0, step])
        drawn = [(group, view) for group in self._groups(step) for view in self._views(group, rng)]
        people = [person for _, view in drawn for person in view]
        sizes = torch.tensor([len(view) for _, view in drawn])
        present = torch.arange(int(sizes.max())) < sizes[:, None]
        mine = list(enumerate(people))[self.share]
        return TrainingBatch(
            crops=torch.from_numpy(np.stack([self._pixels(person, step, slot) for slot, person in mine])),
            layout=torch.from_numpy(np.stack([person.layout for person in people])),
            people=torch.tensor([person.identity for person in people]),
            members=torch.full(present.shape, -1).masked_scatter(present, torch.arange(len(people))),
            groups=torch.tensor([group for group, _ in drawn]),
        )

    def _groups(self, step: int) -> list[int]:
        """P different groups; an epoch's last batch is filled up from its first."""
        epoch, batch = divmod(step, self.epoch_steps)
        order = np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.groups))
        count = min(self.settings.groups_per_batch, len(order))
        return order.take(np.arange(count) + batch * count, mode="wrap").tolist()

    def _views(self, group: int, rng: np.random.Generator) -> list[list[_Person]]:
        """K views, repeating one only when all have been used."""
        views = self.groups[group]
        order = np.resize(rng.permutation(len(views)), self.settings.views_per_group)
        return [self._change_members(views[position], rng) for position in order]

    def _change_members(self, view: list[_Person], rng: np.random.Generator) -> list[_Person]:
        odds, people = self.settings.augment, list(view)
        if odds and len(people) > 2 and rng.random() < odds.leave:
            people.pop(rng.integers(len(people)))
        if odds and rng.random() < odds.join:
            stranger = self.everyone[rng.integers(len(self.everyone))]
            if stranger.identity < 0 or all(stranger.identity != person.identity for person in view):
                people.append(stranger._replace(layout=_nearby(view[rng.integers(len(view))].layout, 1, rng)))
        if odds and rng.random() < odds.scatter:
            spread = rng.uniform(1.5, 4)
            return [person._replace(layout=_nearby(view[0].layout, spread, rng)) for person in people]
        return people

    def _pixels(self, person: _Person, step: int, slot: int) -> np.ndarray:
        if self.settings.augment is None:
            return stretch(person.crop, self.size)
        rng = np.random.default_rng([self.seed, 2, step, slot])
        other = self.everyone[rng.integers(len(self.everyone))]
        return augment(person.crop, other.crop, self.size, self.settings.augment, rng)


def _nearby(layout: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """(5,): a place about `spread` body heights to one side of someone, and nearer or farther by perspective."""
    x1, y1, x2, y2, nearness = layout
    scale, centre = np.exp(rng.normal(0, 0.3)), (x1 + x2) / 2 + rng.normal(0, spread) * (y2 - y1)
    half = scale * (x2 - x1) / 2
    nearness = min(nearness * scale, 1) if nearness < 1 else 1
    return np.array([centre - half, y1, centre + half, y1 + scale * (y2 - y1), nearness], np.float32)
