"""P x K training batches. Each is a function of the seed and its number alone.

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
from grouprw.data.crop_cache import CachedCrops
from grouprw.data.crops import Size, stretch
from grouprw.data.settings import DataSettings
from grouprw.data.splits import repeated_groups
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.hardware import rank, world_size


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
    places: Tensor
    """(N,) where each person stands among those of the training split."""
    number: int = 0
    """How many batches came before it."""


class _Person(NamedTuple):
    crop: int
    layout: np.ndarray
    identity: int


def padded_members(sizes: Tensor) -> Tensor:
    """`TrainingBatch.members` for views of these `sizes` (V,)."""
    present = torch.arange(int(sizes.max())) < sizes[:, None]
    return torch.full(present.shape, -1).masked_scatter(present, torch.arange(int(sizes.sum())))


def identities(views: Sequence[View]) -> dict[str, int]:
    return {person: number for number, person in enumerate(sorted({p for view in views for p in view.people if p}))}


def batches_per_epoch(views: Sequence[View], settings: DataSettings) -> int:
    """An epoch shows every group once."""
    if len(groups := repeated_groups(views)) < 2:
        raise InputError(f"training needs two groups with two views each, and the training split has {len(groups)}")
    return math.ceil(len(groups) / settings.groups_per_batch)


class TrainingBatches(Dataset[TrainingBatch]):
    """Indexed by number. `crops` holds the people of `views`, in their order."""

    def __init__(
        self, views: Sequence[View], crops: CachedCrops, size: Size, settings: DataSettings, seed: int
    ) -> None:
        self.crops, self.size, self.settings, self.seed = crops, size, settings, seed
        self.share = slice(rank(), None, world_size())
        self.epoch = batches_per_epoch(views, settings)
        numbers = identities(views)
        self.identities = np.array([numbers.get(member.person, -1) for view in views for member in view.members])
        self.starts = np.cumsum([0, *map(len, views)])
        groups: dict[str, list[int]] = {}
        for position, view in enumerate(views):
            groups.setdefault(view.group, []).append(position)
        self.groups = [group for name, group in groups.items() if name and len(group) > 1]

    def __getitem__(self, number: int) -> TrainingBatch:
        rng = np.random.default_rng([self.seed, 0, number])
        drawn = [(group, view) for group in self._groups(number) for view in self._views(group, rng)]
        people = [person for _, view in drawn for person in view]
        mine = list(enumerate(people))[self.share]
        pixels = np.stack([self._pixels(person, number, slot) for slot, person in mine])
        self.crops.release()
        return TrainingBatch(
            crops=torch.from_numpy(pixels),
            layout=torch.from_numpy(np.stack([person.layout for person in people])),
            people=torch.tensor([person.identity for person in people]),
            members=padded_members(torch.tensor([len(view) for _, view in drawn])),
            groups=torch.tensor([group for group, _ in drawn]),
            places=torch.tensor([person.crop for person in people]),
            number=number,
        )

    def _person(self, place: int) -> _Person:
        return _Person(place, self.crops.layout[place], int(self.identities[place]))

    def _groups(self, number: int) -> list[int]:
        """P different groups; an epoch's last batch is filled up from its first."""
        epoch, batch = divmod(number, self.epoch)
        order = np.random.default_rng([self.seed, 1, epoch]).permutation(len(self.groups))
        count = min(self.settings.groups_per_batch, len(order))
        return order.take(np.arange(count) + batch * count, mode="wrap").tolist()

    def _views(self, group: int, rng: np.random.Generator) -> list[list[_Person]]:
        """K views, repeating one only when all have been used."""
        views = np.resize(rng.permutation(self.groups[group]), self.settings.views_per_group)
        people = ([self._person(place) for place in range(*self.starts[view : view + 2].tolist())] for view in views)
        return [self._change_members(view, rng) for view in people]

    def _change_members(self, view: list[_Person], rng: np.random.Generator) -> list[_Person]:
        chances, people = self.settings.augment, list(view)
        if chances and len(people) > 2 and rng.random() < chances.leave:
            people.pop(rng.integers(len(people)))
        if chances and rng.random() < chances.join:
            stranger = self._person(int(rng.integers(len(self.crops))))
            if stranger.identity < 0 or all(stranger.identity != person.identity for person in view):
                people.append(stranger._replace(layout=_nearby(view[rng.integers(len(view))].layout, 1, rng)))
        if chances and rng.random() < chances.scatter:
            spread = rng.uniform(1.5, 4)
            return [person._replace(layout=_nearby(view[0].layout, spread, rng)) for person in people]
        return people

    def _pixels(self, person: _Person, number: int, slot: int) -> np.ndarray:
        if self.settings.augment is None:
            return stretch(self.crops[person.crop], self.size)
        rng = np.random.default_rng([self.seed, 2, number, slot])
        other = self.crops[int(rng.integers(len(self.crops)))]
        return augment(self.crops[person.crop], other, self.size, self.settings.augment, rng)


def _nearby(layout: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
    """(5,): a place about `spread` body heights to one side of someone, and nearer or farther by perspective."""
    x1, y1, x2, y2, inverse_depth = layout
    scale, centre = np.exp(rng.normal(0, 0.3)), (x1 + x2) / 2 + rng.normal(0, spread) * (y2 - y1)
    half = scale * (x2 - x1) / 2
    inverse_depth = min(inverse_depth * scale, 1) if inverse_depth < 1 else 1
    return np.array([centre - half, y1, centre + half, y1 + scale * (y2 - y1), inverse_depth], np.float32)
