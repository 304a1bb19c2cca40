"""The demo dataset: scenes of people whom the code draws, so that no picture of anyone is shipped."""

from pathlib import Path

import cv2
import numpy as np

from grouprw.data.synthetic import compose
from grouprw.locks import lease_on
from grouprw.storage import cache_folder, digest, file_digest

CAMERA_GAINS = {1: (1.0, 0.95, 0.85), 2: (0.55, 0.7, 0.9)}
"""Camera 2 is darker and bluer, which an untrained model takes for other clothes."""


class DrawnPeople:
    def __init__(self, count: int, seed: int = 0) -> None:
        rng = np.random.default_rng(seed)
        self.names = [f"{number:03d}" for number in range(count)]
        self.colours = {name: rng.integers(20, 256, (4, 3)).tolist() for name in self.names}
        self.styles = {name: rng.integers(3, size=2).tolist() for name in self.names}

    def crop(self, name: str, camera: int, rng: np.random.Generator) -> np.ndarray:
        hair, shirt, trim, trousers = self.colours[name]
        pattern, hem = self.styles[name]
        skin, x, stride = (224, 180, 150), 24 + int(rng.integers(-3, 4)), int(rng.integers(0, 9))
        pixels = np.full((128, 48, 3), rng.integers(90, 190) + rng.integers(-25, 26, 3), np.uint8)
        for side in (-1, 1):
            hip, foot = np.array([x + 5 * side, 68]), np.array([x + (5 + stride) * side, 121])
            cv2.line(pixels, hip, foot, skin, 7, cv2.LINE_AA)
            cv2.line(pixels, hip, hip + (foot - hip) * (hem + 2) // 4, trousers, 10, cv2.LINE_AA)
            hand = x + int(rng.integers(13, 20)) * side, 66
            cv2.line(pixels, (x + 11 * side, 30), hand, shirt, 6, cv2.LINE_AA)
        cv2.rectangle(pixels, (x - 11, 26), (x + 11, 68), shirt, cv2.FILLED)
        if pattern == 1:
            pixels[32:40, x - 11 : x + 12] = pixels[50:58, x - 11 : x + 12] = trim
        if pattern == 2:
            pixels[26:69, x - 4 : x + 5] = trim
        cv2.circle(pixels, (x, 14), 10, skin, cv2.FILLED, cv2.LINE_AA)
        cv2.ellipse(pixels, (x, 13), (10, 10), 0, 180, 360, hair, cv2.FILLED, cv2.LINE_AA)
        return (pixels * np.array(CAMERA_GAINS[camera]) * rng.uniform(0.8, 1)).astype(np.uint8)


def demo_folder() -> Path:
    """Draw the dataset into the cache, unless this very code has drawn it before."""
    folder = cache_folder("demo") / digest(file_digest(Path(__file__)), file_digest(Path(compose.__file__)))[:8]
    folder.mkdir(parents=True, exist_ok=True)
    with lease_on(folder):
        if not (folder / "groups.csv").exists():
            compose.compose(DrawnPeople(160), folder, seed=0, test_people=40, train_groups=120, test_groups=40)
    return folder
