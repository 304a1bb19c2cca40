"""A camera's sightings: each group's time in view, and the frames that show its members most clearly."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from statistics import fmean
from typing import NamedTuple

import numpy as np

from grouprw.data.members import MAX_PEOPLE
from grouprw.data.view import covered_shares
from grouprw.tracking.ground import steps_of
from grouprw.tracking.tracked import Tracked
from grouprw.tracking.tracks import clipped

SHOTS = 4
"""The most frames that describe one person: the clearest of each of so many equal shares of their time."""
WORTH = 0.4
"""A frame is left out if its clarity is below this share of that of the person's best."""
LASTING = 0.4
"""A member spends in the group at least this share of the time that its longest member does."""
TALL = 160
"""In pixels: the height beyond which a person gets no clearer."""
BEHIND, CUT, UNDETECTED = 0.3, 0.3, 0.2
"""How much someone behind counts as covering, and what is left of the clarity at the edge or with no detection."""


class Shot(NamedTuple):
    """One person in one frame."""

    frame: int
    clarity: float
    """From 0 to 1."""
    visible: float
    """The share of the box that is not covered."""
    in_front: tuple[tuple[float, ...], ...]
    """The boxes that cover the rest."""


@dataclass(frozen=True, eq=False)
class Sighting:
    """One group under one camera, or someone who is in no group."""

    camera: str
    name: str
    """As `grouprw track` names the group, and empty for someone alone."""
    doubtful: bool
    """Whether its members may be strangers."""
    frames: tuple[int, int]
    """The first and the last."""
    seconds: tuple[float, float]
    shots: dict[int, list[Shot]]
    """For each member's track."""
    clear: list[int]
    """The frames that show all the members well at once, the best first."""

    @property
    def cover(self) -> int:
        return self.clear[0]

    @property
    def tracks(self) -> list[int]:
        return list(self.shots)

    @property
    def stills(self) -> set[int]:
        """The frames whose pictures it needs."""
        return {self.cover, *(shot.frame for own in self.shots.values() for shot in own)}


def sightings_of(tracked: Tracked, extent: tuple[int, int], lost: set[int]) -> list[Sighting]:
    """In the order of their first frames. `extent` is the pictures' width and height, and `lost` frames have none."""
    everyone = _Clarity(tracked, extent, lost)
    stays = defaultdict[int, dict[int, np.ndarray]](dict)
    for number, groups in tracked.groups.items():
        for group in set(np.unique(groups).tolist()) - {0}:
            if len(frames := everyone.shown(number, groups == group)):
                stays[group][number] = frames
    found = [(group, members) for group, own in stays.items() if len(members := _members(own)) > 1]
    for number in tracked.tracks.keys() - {number for _, members in found for number in members}:
        if len(frames := everyone.shown(number, slice(None))):
            found.append((0, {number: frames}))
    sightings = []
    for group, members in found:
        frames = np.concatenate(list(members.values()))
        ends = int(frames.min()), int(frames.max())
        shots = {number: _clearest(everyone.shots(number, own)) for number, own in sorted(members.items())}
        clear = everyone.clear_for(list(members), reduce(np.intersect1d, members.values()))
        seconds = float(tracked.clock[ends[0] - 1]), float(tracked.clock[ends[1] - 1])
        name, doubtful = tracked.name_of(group), group in tracked.doubtful
        sightings.append(Sighting(tracked.camera, name, doubtful, ends, seconds, shots, clear))
    return sorted(sightings, key=lambda sighting: (sighting.frames, sighting.tracks))


def _members(stays: Mapping[int, np.ndarray]) -> dict[int, np.ndarray]:
    """The lasting members at the moment when they are most, so that a person whose track breaks counts once."""
    longest = max(map(len, stays.values()))
    lasting = [number for number, frames in stays.items() if len(frames) >= LASTING * longest]
    frames, own = np.unique(np.concatenate([stays[number] for number in lasting]), return_inverse=True)
    lengths = [len(stays[number]) for number in lasting]
    fullest = frames[np.bincount(own, np.repeat(lengths, lengths)).argmax()]
    present = sorted((number for number in lasting if fullest in stays[number]), key=lambda n: -len(stays[n]))
    return {number: stays[number] for number in present[:MAX_PEOPLE]}


def _clearest(shots: list[Shot]) -> list[Shot]:
    shares = np.array_split(np.arange(len(shots)), min(SHOTS, len(shots)))
    best = [max((shots[place] for place in share), key=lambda shot: shot.clarity) for share in shares]
    return [shot for shot in best if shot.clarity >= WORTH * max(other.clarity for other in best)]


class _Clarity:
    """How well a frame shows a person: uncovered, whole, large, and found there by the detector."""

    def __init__(self, tracked: Tracked, extent: tuple[int, int], lost: set[int]) -> None:
        self.tracked, self.tracks, self.extent, self.lost = tracked, tracked.tracks, extent, list(lost)
        detected = [track.detected for track in self.tracks.values() if track.detected is not None]
        # Few frames are candidates, and they are the same for everyone, so that few have to be kept.
        self.candidates = np.zeros(len(tracked.clock) + 1, bool)
        if detected:
            self.candidates[np.concatenate(detected)] = True
        elif self.tracks:
            frames = np.unique(np.concatenate([track.frames for track in self.tracks.values()]))
            self.candidates[frames[np.unique(steps_of(tracked.clock[frames - 1]), return_index=True)[1]]] = True
        self.known: dict[int, dict[int, Shot]] = {}

    def shown(self, number: int, chosen: np.ndarray | slice) -> np.ndarray:
        """Those of a track's `chosen` frames in which it can be seen."""
        track = self.tracks[number]
        frames, inside = track.frames[chosen], clipped(track.boxes[chosen], self.extent)[1]
        return frames[inside & ~np.isin(frames, self.lost)]

    def shots(self, number: int, frames: np.ndarray) -> list[Shot]:
        return [self._in(frame)[number] for frame in self._thinned(frames)]

    def clear_for(self, numbers: list[int], frames: np.ndarray) -> list[int]:
        means = {at: fmean(self._in(at)[number].clarity ** 0.5 for number in numbers) for at in self._thinned(frames)}
        order = sorted(means, key=lambda frame: -means[frame])
        return [frame for frame in order if means[frame] >= WORTH**0.5 * means[order[0]]]

    def _thinned(self, frames: np.ndarray) -> list[int]:
        return frames[self.candidates[frames]].tolist() or [int(frames[len(frames) // 2])]

    def _in(self, frame: int) -> dict[int, Shot]:
        if frame not in self.known:
            self.known[frame] = dict(self._judged(frame))
        return self.known[frame]

    def _judged(self, frame: int) -> Iterator[tuple[int, Shot]]:
        present = self.tracked.boxes_in(frame, self.extent)
        boxes = np.array(list(present.values()))
        (covered, nearer), heights = covered_shares(boxes), boxes[:, 3] - boxes[:, 1]
        clarity = (1 - covered * np.where(nearer, 1, BEHIND)).prod(1) ** 2 * (heights / TALL).clip(max=1)
        clarity *= np.where((boxes[:, :2] < 2).any(1) | (boxes[:, 2:] > np.subtract(self.extent, 2)).any(1), CUT, 1)
        visible = (1 - covered * nearer).prod(1).tolist()
        for place, number in enumerate(present):
            detected, in_front = self.tracks[number].detected, boxes[nearer[place] & (covered[place] > 0)].tolist()
            clear = float(clarity[place]) * (1 if detected is None or frame in detected else UNDETECTED) + 1e-6
            yield number, Shot(frame, clear, visible[place], tuple(map(tuple, in_front)))
