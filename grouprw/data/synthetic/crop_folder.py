"""A folder of person crops as a cast for the composer."""

import re
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from grouprw.data.decoding import read_picture
from grouprw.data.pictures import list_pictures, verify
from grouprw.data.view import View
from grouprw.errors import InputError

SCHEMES = {
    "Market-1501": ("0002_c1s1_000451_03", r"((?P<junk>-1|0000)|(?P<person>\d+))_c(?P<camera>\d+)s\d+_\d+_\d+(\.jpg)?"),
    "DukeMTMC-reID": ("0001_c2_f0046182", r"((?P<junk>-1)|(?P<person>\d+))_c(?P<camera>\d+)([_s].*)?"),
    "MSMT17": ("0000_004_12_0303morning_0021_0", r"(?P<person>\d+)_\d+_(?P<camera>\d+)_\d{4}[a-z]+_\d+_\d+(_ex)?"),
    "CUHK03": ("1_001_2_06", r"(?P<person>[1-5]_\d{3})_(?P<camera>[12])_\d\d"),
    "VIPeR": ("cam_a/000_45", r"(?<=cam_(?P<camera>[ab])/)(?P<person>\d+)_\d+"),
    "PKU-Reid": ("001_02_5", r"(?P<person>\d+)_(?P<camera>\d+)_\d+"),
}
"""An example of each dataset's file names, and their fields."""
COUNT_AGAIN = ("MSMT17", "DukeMTMC-reID")
"""MSMT17 numbers its test people from 0 again, also in the copies that are named as DukeMTMC-reID is."""
KNOWN = "These schemes are known:" + "".join(f"\n  {example}.jpg ({name})" for name, (example, _) in SCHEMES.items())


def _named(folder: Path) -> tuple[str, dict[Path, re.Match[str]], list[Path]]:
    """The scheme of a folder's pictures, the fields of those that follow it, and the few that do not."""
    paths = [path for path in list_pictures(folder) if path.suffix.lower() in Image.registered_extensions()]
    if not paths:
        raise InputError(f"{folder} has no pictures")
    names = {path: f"{path.parent.name}/{path.stem}" for path in paths}
    found = {}
    for scheme, (_, fields) in SCHEMES.items():
        pattern = re.compile(f".*/{fields}", re.I)
        found[scheme] = {path: match for path, name in names.items() if (match := pattern.fullmatch(name))}
    scheme = max(found, key=lambda each: len(found[each]))
    others = [path for path in paths if path not in found[scheme]]
    if len(others) > len(paths) / 10:
        raise InputError(
            f"{others[0]}: who this is and which camera saw them cannot be told from its name, nor from those of"
            f" {len(others) - 1:,} more. Name all the crops in one way. {KNOWN}"
        )
    return scheme, found[scheme], others


class CropFolder:
    """The people seen by two cameras or more. Each one's real cameras, in turn, stand for cameras 1 and 2."""

    def __init__(self, folder: Path) -> None:
        scheme, named, others = _named(folder)
        named = {path: fields for path, fields in named.items() if fields["person"]}
        for_training = {path: "train" in path.parent.relative_to(folder).as_posix().lower() for path in named}
        apart = scheme in COUNT_AGAIN and len(set(for_training.values())) > 1
        found: dict[str, dict[int | str, list[Path]]] = {}
        for path, fields in named.items():
            person = fields["person"] + "t" * (apart and not for_training[path])
            camera = int(fields["camera"]) if fields["camera"].isdigit() else fields["camera"].lower()
            found.setdefault(person, {}).setdefault(camera, []).append(path)
        self.paths = {
            (person, side + 1): [path for camera in sorted(cameras)[side::2] for path in cameras[camera]]
            for person, cameras in found.items()
            if len(cameras) > 1
            for side in (0, 1)
        }
        self.names = sorted({person for person, _ in self.paths})
        if not self.names:
            raise InputError(f"{folder}, read as {scheme} names its crops, has nobody seen by two cameras. {KNOWN}")
        cameras = Counter(camera for person in self.names for camera in found[person])
        crops = [path for paths in self.paths.values() for path in paths]
        if scheme == "PKU-Reid" and len(crops) == cameras.total() > 2 * len(self.names):
            raise InputError(
                f"{crops[0]}: nobody has two crops with the same second number, so it seems to count pictures and not"
                f" to name the camera. {KNOWN}"
            )
        verify([View(path, ()) for path in crops])
        self.summary = (
            f"{len(self.names):,} people under {len(cameras)} cameras ({', '.join(map(str, sorted(cameras)))}) in"
            f" {len(crops):,} crops, named as in {scheme}. {len(found) - len(self.names):,} people whom only one camera"
            " saw are left out" + "".join(f"\nSkipped {path}: it is named otherwise" for path in others)
        )

    def crop(self, name: str, camera: int, rng: np.random.Generator) -> np.ndarray:
        paths = self.paths[name, camera]
        return read_picture(paths[rng.integers(len(paths))])
