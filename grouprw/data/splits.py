"""Dividing views into training, validation and test, and what two splits have in common."""

import heapq
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from grouprw.data.copies import Footprints
from grouprw.data.view import View
from grouprw.errors import InputError

LEAST_GROUPS = 3
"""On each side of a split that has set groups aside. With fewer, chance alone scores 50."""


class Overlap(NamedTuple):
    """What is on both sides of a split."""

    people: int
    pictures: int

    @classmethod
    def of(cls, first: Sequence[View], second: Sequence[View]) -> Overlap:
        people = [{person for view in side for person in view.people} - {""} for side in (first, second)]
        pictures = {view.digest for view in second}.intersection(view.digest for view in first)
        return cls(len(set.intersection(*people)), len(pictures))


def repeated_groups(views: Iterable[View]) -> set[str]:
    """The groups with two views or more. Any other view can only be a distractor."""
    return {group for group, count in Counter(view.group for view in views).items() if group and count > 1}


def _draw(groups: Iterable[str], count: int, seed: int) -> set[str]:
    return set(np.random.default_rng(seed).permutation(sorted(groups))[:count].tolist())


def halves(views: list[View], trial: int) -> list[View]:
    """The papers' split: half of the groups, whoever is in them."""
    groups = repeated_groups(views)
    training = _draw(groups, len(groups) // 2, trial)
    return [replace(view, split="train" if view.group in training else "test") for view in views]


def hold_out(train: list[View], share: float) -> tuple[list[View], list[View]]:
    groups = repeated_groups(train)
    count = int(len(groups) * share)
    held = _draw(groups, count if count > 1 else 0, seed=0)
    return [view for view in train if view.group not in held], [view for view in train if view.group in held]


def as_labelled(views: list[View]) -> list[View]:
    first: dict[str, View] = {}
    for view in views:
        if not view.split:
            raise InputError(f"{view.origin}: split is empty, though other rows have one")
        other = first.setdefault(view.group, view)
        if view.group and other.split != view.split:
            raise InputError(
                f"{view.origin}: group {view.group!r} is in {view.split} here and in {other.split} in {other.origin};"
                " a group belongs to one split"
            )
    return views


def disjoint(views: list[View], trial: int, where: str) -> list[View] | None:
    """Two sides with no labelled person and no picture in common, or None where `halves` gives just that.

    The views of the groups that would join the two sides get no split.
    """
    names = [view.group or position for position, view in enumerate(views)]
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
    groups = [numbers[name] for name in names]
    links = _links(views, groups)
    plain = {group: view.split for group, view in zip(groups, halves(views, trial), strict=True)}
    if all(len({plain[group] for group in link}) == 1 for link in links):
        return None
    repeated = repeated_groups(views)
    counted, rng = np.array([name in repeated for name in numbers]), np.random.default_rng(trial)
    tries = [_cut(links, counted, rng) for _ in range(3)]  # with more, every trial would find the same best cut
    train, test = max(tries, key=lambda sides: sorted((side & counted).sum() for side in sides))
    if min((train & counted).sum(), (test & counted).sum()) < (1 if (train | test).all() else LEAST_GROUPS):
        raise InputError(
            f"{where}: its {len(repeated)} groups share so many people or pictures that too few are left for a training"
            " and a test split with none in common. Add a split column, with test in every row if nothing is to be"
            " trained, or accept the overlap with --data.protocol halves"
        )
    splits = np.select([train, test], ["train", "test"], "").tolist()
    return [replace(view, split=splits[group]) for view, group in zip(views, groups, strict=True)]


def _links(views: Sequence[View], groups: Sequence[int]) -> list[list[int]]:
    """For each person and each picture that is in several groups, those groups."""
    holders: dict[object, set[int]] = {}
    for view, group in zip(views, groups, strict=True):
        for shared in ((view.digest,), *filter(None, view.people)):
            holders.setdefault(shared, set()).add(group)
    footprints = Footprints.of(views)
    copies = [{groups[i], groups[j]} for i, j in footprints.repeated_in(footprints)]
    return sorted(sorted(link) for link in (*holders.values(), *copies) if len(link) > 1)


def _cut(links: list[list[int]], counted: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Two masks of groups. The test side grows until it is as large as all that it does not touch."""
    order = _growth(links, len(counted), rng)
    touched = np.argsort(order)  # the step from which the test side holds the group, or shares something with it
    joined = touched.copy()
    for link in links:
        touched[link] = np.minimum(touched[link], joined[link].min())
    untouched = counted.sum() - np.bincount(touched[counted], minlength=len(order)).cumsum()
    train = counted & (touched > np.minimum(counted[order].cumsum(), untouched).argmax())
    test = ~train
    for link in links:
        if train[link].any():
            test[link] = False
    return train, test


def _growth(links: list[list[int]], count: int, rng: np.random.Generator) -> list[int]:
    """The groups in an order that takes next the neighbour which brings the fewest new links."""
    own: list[set[int]] = [set() for _ in range(count)]
    for number, link in enumerate(links):
        for group in link:
            own[group].add(number)
    luck = rng.random(count).tolist()
    waiting, taken = sorted((np.inf, luck[group], group) for group in range(count)), dict[int, None]()
    while waiting:
        if (group := heapq.heappop(waiting)[2]) in taken:
            continue
        taken[group] = None
        for number in list(own[group]):
            for other in links[number]:
                own[other].remove(number)
                heapq.heappush(waiting, (len(own[other]), luck[other], other))
    return list(taken)
