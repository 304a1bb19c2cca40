"""A folder of person crops as a cast for the composer."""

import re
from pathlib import Path

import numpy as np

from grouprw.data.pictures import list_pictures, read_picture, verify
from grouprw.data.view import View
from grouprw.errors import InputError

NAMING = re.compile(r"(?P<person>\d+)_c?(?P<camera>\d+)")
"""PKU-Reid's 001_02_5.png and Market-1501's 0002_c1s1_000451_03.jpg. Market's junk, -1, does not match."""
MARKET_DISTRACTORS = "0000"


class CropFolder:
    """The people seen by two cameras or more. Each one's real cameras, in turn, stand for cameras 1 and 2."""

    def __init__(self, folder: Path) -> None:
        found: dict[str, dict[int, list[Path]]] = {}
        for path in list_pictures(folder):
            if (name := NAMING.match(path.name)) and name["person"] != MARKET_DISTRACTORS:
                found.setdefault(name["person"], {}).setdefault(int(name["camera"]), []).append(path)
        self.paths = {
            (person, side + 1): [path for camera in sorted(cameras)[side::2] for path in cameras[camera]]
            for person, cameras in found.items()
            if len(cameras) > 1
            for side in (0, 1)
        }
        self.names = sorted({person for person, _ in self.paths})
        if not self.names:
            raise InputError(
                f"{folder} has nobody seen by two cameras; name crops PERSON_CAMERA_*.png, as PKU-Reid does, or"
                " PERSON_cCAMERA*.jpg, as Market-1501 does"
            )
        verify([View(path, ()) for paths in self.paths.values() for path in paths])

    def crop(self, name: str, camera: int, rng: np.random.Generator) -> np.ndarray:
        paths = self.paths[name, camera]
        return read_picture(paths[rng.integers(len(paths))])
