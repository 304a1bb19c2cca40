"""Reading pictures, and checking them and their boxes before any long work."""

import hashlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import torch
from PIL import Image

from grouprw.data.view import Member, View, by_picture
from grouprw.errors import InputError
from grouprw.progress import progress

T = TypeVar("T")
R = TypeVar("R")
Identity = tuple[str, tuple[int, int]]
"""A picture's digest, and its width and height."""
Extents = Mapping[str, tuple[int, int]]
MAX_PIXELS = 120_000_000
ENDINGS = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
FORMATS = ["BMP", "JPEG", "PNG", "TIFF", "WEBP"]

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
warnings.simplefilter("ignore", Image.DecompressionBombWarning)


def in_threads(work: Callable[[T], R], items: Iterable[T], ahead: int = 64) -> Iterator[R]:
    """`map`, running at most `ahead` items in front of its consumer. OpenCV releases the GIL."""
    rest = iter(items)
    with ThreadPoolExecutor(min(torch.get_num_threads(), 16)) as pool:
        running = [pool.submit(work, item) for item in islice(rest, ahead)]
        while running:
            running += [pool.submit(work, item) for item in islice(rest, 1)]
            yield running.pop(0).result()


def list_pictures(folder: Path) -> list[Path]:
    """The pictures at any depth in a folder, leaving out hidden files and folders."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in ENDINGS
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def read_picture(path: Path) -> np.ndarray:
    """(H, W, 3) RGB bytes, turned as a viewer shows them."""
    return _decode(path, _read(path))


def pixels_of(view: View) -> np.ndarray:
    return read_picture(view.image) if view.pixels is None else view.pixels


def _read(path: Path) -> bytes:
    """The file's bytes, once its header has shown a picture within the limit."""
    too_large = InputError(f"{path} has more than the limit of {MAX_PIXELS:,} pixels")
    try:
        with Image.open(path, formats=FORMATS) as header:
            if header.width * header.height > MAX_PIXELS:
                raise too_large
        return path.read_bytes()
    except Image.DecompressionBombError:
        raise too_large from None
    except (OSError, ValueError) as error:
        if cause := getattr(error, "strerror", None):
            raise InputError(f"{path} cannot be read: {cause}") from None
        raise InputError(f"{path} is not a picture ({', '.join(FORMATS)}), or is damaged") from None


def _decode(path: Path, content: bytes) -> np.ndarray:
    pixels: np.ndarray | None = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR_RGB)
    if pixels is None:
        raise InputError(f"{path} is truncated or damaged")
    return pixels


def encode_picture(pixels: np.ndarray, quality: int = 92) -> bytes:
    return cv2.imencode(".jpg", pixels[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def _identify(view: View, known: Extents) -> Identity | InputError:
    try:
        content = _read(view.image) if view.pixels is None else repr(view.pixels.shape).encode() + view.pixels.tobytes()
        digest = hashlib.sha256(content).hexdigest()[:32]
        if digest in known:
            return digest, known[digest]
        height, width = (_decode(view.image, content) if view.pixels is None else view.pixels).shape[:2]
    except InputError as error:
        return InputError(f"{view.origin}: {error}") if view.origin else error
    return digest, (width, height)


def _clip(member: Member, image: Path, extent: tuple[int, int]) -> Member:
    (x1, y1, x2, y2), (width, height) = member.box, extent
    if 0 <= x1 <= x2 - 1 <= width - 1 and 0 <= y1 <= y2 - 1 <= height - 1:
        return member
    where = f"{member.origin or image}: the box with corners ({x1:g}, {y1:g}) and ({x2:g}, {y2:g})"
    if not (x2 - x1 >= 1 and y2 - y1 >= 1):
        raise InputError(f"{where} is empty")
    box = max(x1, 0), max(y1, 0), min(x2, width), min(y2, height)
    if box[2] - box[0] < 1 or box[3] - box[1] < 1:
        raise InputError(f"{where} lies outside {image}, which is {width} x {height}")
    return member._replace(box=box)


def identified(view: View, identity: Identity) -> View:
    """The view with its picture's `digest` and `extent`, and its boxes clipped to the picture."""
    members = tuple([_clip(member, view.image, identity[1]) for member in view.members])
    return replace(view, members=members, digest=identity[0], extent=identity[1])


def verify(
    views: Sequence[View], skip: Callable[[InputError], None] | None = None, known: Extents | None = None
) -> list[View]:
    """The views, `identified` by reading and decoding their pictures.

    An unreadable picture raises, unless `skip` is given to hear of it; its views are then left out.
    Pictures whose digest is `known` have been decoded before, and are not again.
    """
    pictures, verified = by_picture(views), {}
    found = in_threads(lambda positions: _identify(views[positions[0]], known or {}), pictures)
    for positions, identity in zip(pictures, progress(found, "Checking pictures", len(pictures)), strict=True):
        if not isinstance(identity, InputError):
            verified.update({position: identified(views[position], identity) for position in positions})
        elif skip is None:
            raise identity
        else:
            skip(identity)
    return [verified[position] for position in sorted(verified)]
