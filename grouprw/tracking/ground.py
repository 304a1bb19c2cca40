"""Where people walk on the ground, in about metres, with no calibration but their own height and speed."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from grouprw.tracking.tracks import Track

STATURE, PACE = 1.7, 1.25
"""Of a usual walker, in metres and in metres a second."""
STEP = 0.4
"""Seconds between the points of a path, whatever the source's rate."""
BLUR = 1.5
"""In steps: the deviation of the Gaussian that takes the boxes' noise out of a path."""
STRIDE = 5
"""Steps over which speed is measured to find the foreshortening."""
ABSENT = 12
"""Steps: where someone was is unknown in a longer gap of their track."""


class GroundPath(NamedTuple):
    start: int
    """In steps since the first frame."""
    places: np.ndarray
    """(T, 2) across the camera's view and away from it."""
    in_view: np.ndarray
    """(T,) False in a long absence, through which `places` are only a straight line."""

    @property
    def end(self) -> int:
        return self.start + len(self.places)


def steps_of(seconds: np.ndarray) -> np.ndarray:
    return np.round(seconds / STEP).astype(int)


def paths_of(tracks: Mapping[int, Track], clock: np.ndarray, width: float) -> dict[int, GroundPath]:
    """For the tracks of three steps or more. `clock` holds each frame's seconds, and `width` is the picture's.

    On level ground a person's height in the picture is linear in the row of their feet. That gives the scale at each
    place, and leaves one unknown: how much the camera foreshortens the ground.
    """
    if not tracks:
        return {}
    boxes = np.concatenate([track.boxes for track in tracks.values()])
    feet, heights = boxes[:, 3], boxes[:, 3] - boxes[:, 1]
    row = np.median(feet)
    line = np.linalg.lstsq(np.c_[feet - row, np.ones_like(feet)] / heights[:, None], np.ones_like(feet))[0]
    paths = {}
    for number, track in tracks.items():
        x1, y1, x2, y2 = track.boxes.T
        scale = np.polyval(line, y2 - row).clip((y2 - y1) / 2, 2 * (y2 - y1)) / STATURE
        if path := _resampled(clock[track.frames - 1], np.c_[(x1 + x2 - width) / 2, y2 - row] / scale[:, None]):
            paths[number] = path
    usual = max(1, width * line[0] / np.median(heights))  # for a focal length of one picture width
    stretch = np.array([1, _foreshortening(list(paths.values()), usual)])
    return {number: path._replace(places=path.places * stretch) for number, path in paths.items()}


def _resampled(seconds: np.ndarray, places: np.ndarray) -> GroundPath | None:
    """The mean place in each step, smoothed. Mirroring through the ends keeps the speed there."""
    steps, own = np.unique(steps_of(seconds), return_inverse=True)
    if (count := steps[-1] + 1 - steps[0]) < 3:
        return None
    times, *means = (np.bincount(own, values) / np.bincount(own) for values in (seconds, *places.T))
    grid = (steps[0] + np.arange(count)) * STEP
    margin = min(count - 1, int(4 * BLUR) + 1)
    padded = np.pad(
        [np.interp(grid, times, mean) for mean in means], ((0, 0), (margin,) * 2), "reflect", reflect_type="odd"
    )
    gaps = np.diff(steps, append=steps[-1] + 1)
    return GroundPath(
        int(steps[0]), gaussian_filter1d(padded, BLUR)[:, margin:-margin].T, np.repeat(gaps <= ABSENT, gaps)
    )


def _foreshortening(paths: list[GroundPath], usual: float) -> float:
    """The factor near `usual` under which those who walk come closest to `PACE`, in whatever direction they go."""
    moves = np.concatenate([np.zeros((0, 2)), *(path.places[STRIDE:] - path.places[:-STRIDE] for path in paths)])
    across, away = moves.T

    def misfit(change: float) -> float:
        stretched = usual * np.exp(change) * away
        speeds = np.hypot(across, stretched) / (STRIDE * STEP)
        walking = speeds[speeds > PACE / 3] / PACE
        errors = np.abs(np.log(walking))
        return errors.sum() / max(len(errors), 1) + 0.02 * change**2

    return usual * np.exp(min(np.linspace(-1.2, 1.2, 25), key=misfit))
