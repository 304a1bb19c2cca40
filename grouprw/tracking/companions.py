"""Who walks with whom at each moment. Groups may form, split and merge."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from itertools import count, pairwise

import numpy as np
from scipy.special import expit

from grouprw.tracking.encounters import Encounter, encounters_of
from grouprw.tracking.ground import paths_of, steps_of
from grouprw.tracking.tracks import Track

WEIGHTS = np.array([-2.91, -3.41, -1.55, 2.98, 0.6, 0.26, -1.39])
"""Of `Encounter.cues`, in log-odds of companions, as `python -m benchmarks companions` fits them to all its scenes."""
LEAST, CLOSEST = 0.5, 0.3
"""Two groups are joined from this probability: a blend of their pairs' mean and, by this share, their best pair's."""
UNLIKELY = 0.01
"""An encounter that is less probable counts as none."""
LENIENCE = 4
"""In log-odds: how far the bar is lowered for people who may be companions."""

type Group = frozenset[int]
type Spells = defaultdict[int, list[tuple[int, int, int]]]
"""For each track, the steps at which it enters and leaves each group, and that group's number."""


def companions(tracks: Mapping[int, Track], clock: np.ndarray, width: float) -> dict[int, np.ndarray]:
    """For each track, (T,) the number of its group in each of its frames, from 1, or 0 where it is alone."""
    return _numbered(tracks, clock, group_spells(encounters_of(paths_of(tracks, clock, width)), WEIGHTS))


def possible_companions(
    tracks: Mapping[int, Track], clock: np.ndarray, width: float, alone: set[int]
) -> dict[int, np.ndarray]:
    """The same on a much lower bar, among the tracks that are `alone`."""
    paths = {number: path for number, path in paths_of(tracks, clock, width).items() if number in alone}
    return _numbered(tracks, clock, group_spells(encounters_of(paths), np.r_[WEIGHTS[0] + LENIENCE, WEIGHTS[1:]]))


def _numbered(tracks: Mapping[int, Track], clock: np.ndarray, spells: Spells) -> dict[int, np.ndarray]:
    numbers = {}
    for number, track in tracks.items():
        steps, numbers[number] = steps_of(clock[track.frames - 1]), np.zeros(len(track.frames), int)
        for start, end, group in spells[number]:
            numbers[number][slice(*np.searchsorted(steps, [start, end]))] = group
    return numbers


def group_spells(encounters: Iterable[Encounter], weights: np.ndarray) -> Spells:
    changes = defaultdict[int, list[tuple[bool, Encounter, float]]](list)
    for encounter in encounters:
        if (probability := float(expit(encounter.cues @ weights))) >= UNLIKELY:
            changes[encounter.start].append((True, encounter, probability))
            changes[encounter.end].append((False, encounter, probability))
    spells, names = defaultdict[int, list[tuple[int, int, int]]](list), _Names()
    current: dict[tuple[int, int], float] = {}
    for start, end in pairwise(sorted(changes)):
        for begins, encounter, probability in changes[start]:
            if begins:
                current[encounter.pair] = probability
            else:
                del current[encounter.pair]
        for name, group in names.of(clustered(current)).items():
            for track in group:
                spells[track].append((start, end, name))
    return spells


def clustered(probabilities: Mapping[tuple[int, int], float]) -> list[Group]:
    """Join the likeliest two groups until none are likely. The far ends of a large group need not be a likely pair."""
    links = {frozenset(frozenset([track]) for track in pair): [each] for pair, each in probabilities.items()}
    groups: set[Group] = set()

    def strength(sides: frozenset[Group]) -> float:
        first, second = sides
        return (1 - CLOSEST) * sum(links[sides]) / (len(first) * len(second)) + CLOSEST * max(links[sides])

    while links and strength(best := max(links, key=strength)) >= LEAST:
        del links[best]
        groups = groups - best | {joined := frozenset().union(*best)}
        for sides in [sides for sides in links if sides & best]:
            links.setdefault(sides - best | {joined}, []).extend(links.pop(sides))
    return sorted(groups, key=sorted)


class _Names:
    """A group keeps its number while people come and go, and gets it back when it forms again."""

    def __init__(self) -> None:
        self.members: dict[int, Group] = {}
        self.held = defaultdict[int, set[int]](set)
        self.new = count(1)

    def of(self, groups: list[Group]) -> dict[int, Group]:
        """A number goes to the group that shares most with its last members, if that is two people or more."""
        claims = [
            (len(group & self.members[name]), -len(group ^ self.members[name]), -name, place)
            for place, group in enumerate(groups)
            for name in set().union(*(self.held[track] for track in group))
        ]
        named: dict[int, Group] = {}
        for shared, _, negative, place in sorted(claims, reverse=True):
            if shared >= 2 and -negative not in named and groups[place] not in named.values():
                named[-negative] = groups[place]
        named |= {next(self.new): group for group in groups if group not in named.values()}
        self.members |= named
        for name, group in named.items():
            for track in group:
                self.held[track].add(name)
        return named
