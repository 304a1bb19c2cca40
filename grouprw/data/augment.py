"""Augmentation of one crop, in a few passes over its bytes."""

import cv2
import numpy as np

from grouprw.data.crops import Size, stretch
from grouprw.data.settings import AugmentSettings

LUMA = np.array([[0.299, 0.587, 0.114]])


def augment(
    crop: np.ndarray, other: np.ndarray, size: Size, settings: AugmentSettings, rng: np.random.Generator
) -> np.ndarray:
    """(H, W, 3): `crop` softened, moved, perhaps partly hidden behind the person in `other`, recoloured and erased."""
    height, width = size
    if settings.blur and rng.random() < settings.blur:
        smaller = np.ceil(rng.uniform(0.35, 0.9) * np.array(crop.shape[1::-1])).astype(int)
        crop = cv2.resize(crop, smaller.tolist(), interpolation=cv2.INTER_AREA)
    pixels = _move(crop, size, settings, rng)
    if rng.random() < settings.occlude:
        front = stretch(other, size)
        across, top = 1 + int(width * rng.uniform(0.1, 0.4)), int(height * rng.uniform(0, 0.3))
        if rng.random() < 0.5:
            pixels[top:, :across] = front[: height - top, -across:]
        else:
            pixels[top:, -across:] = front[: height - top, :across]
    pixels = _recolour(pixels, settings, rng)
    if settings.gamma:
        curve = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-1, 1) * settings.gamma)
        pixels = cv2.LUT(pixels, (255 * curve).round().astype(np.uint8))
    if rng.random() < settings.erase:
        high, wide = int(height * rng.uniform(0.1, 0.4)), int(width * rng.uniform(0.2, 0.8))
        left, top = int(rng.integers(width - wide)), int(rng.integers(height - high))
        cv2.rectangle(pixels, (left, top), (left + wide, top + high), rng.integers(256, size=3).tolist(), cv2.FILLED)
    return pixels


def _move(crop: np.ndarray, size: Size, settings: AugmentSettings, rng: np.random.Generator) -> np.ndarray:
    """Resize, rescale, shift and mirror as one warp."""
    source, target = np.array(crop.shape[1::-1]), np.array(size[::-1])
    scale = target / source * np.exp(rng.uniform(-1, 1, 2) * settings.shift)
    scale[0] *= -1 if rng.random() < settings.flip else 1
    offset = (target - 1 - scale * (source - 1)) / 2 + rng.uniform(-1, 1, 2) * settings.shift * size[1]
    matrix = np.array([[scale[0], 0, offset[0]], [0, scale[1], offset[1]]])
    return cv2.warpAffine(crop, matrix, size[::-1], borderMode=cv2.BORDER_REPLICATE)


def _recolour(pixels: np.ndarray, settings: AugmentSettings, rng: np.random.Generator) -> np.ndarray:
    """Saturation, contrast, brightness and white balance as one colour matrix."""
    saturation, contrast, brightness = np.exp(rng.uniform(-1, 1, 3) * settings.colour)
    gain = brightness * np.exp(rng.uniform(-1, 1, (3, 1)) * settings.cast)
    mixing = contrast * (saturation * np.eye(3) + (1 - saturation) * LUMA)
    grey = np.full((3, 1), (1 - contrast) * sum(cv2.mean(pixels)) / 3)
    return cv2.transform(pixels, gain * np.hstack([mixing, grey]))
