"""Group scenes composed from single people: who walks with whom, where they stand and who passes by."""

from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from grouprw.data.decoding import encode_picture
from grouprw.data.members import Member
from grouprw.data.readers.table import write_table
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.progress import progress

# The order of random draws in this file defines PKU-Groups: the same crops and seed give the same benchmark.
WIDTH, HEIGHT, FOCAL, HORIZON = 640, 360, 700.0, 60.0  # pixels
CAMERA_HEIGHT, PERSON_HEIGHT, PERSON_WIDTH = 2.4, 1.7, 0.64  # metres
SIZES, SIZE_SHARES = (2, 3, 4, 5), (0.2, 0.4, 0.25, 0.15)
BYSTANDER_SHARES = (0.6, 0.28, 0.12)
ABSENCE_CHANCE, STRAGGLER_CHANCE, MINGLING_CHANCE = 0.35, 0.25, 0.25
FEWEST_PEOPLE = max(SIZES) + len(BYSTANDER_SHARES) - 1

type Place = tuple[float, float]
"""Metres to the right of the camera, and away from it."""


class People(Protocol):
    """A cast, each of whom can be shown from camera 1 and from camera 2."""

    names: list[str]

    def crop(self, name: str, camera: int, rng: np.random.Generator) -> np.ndarray: ...


def compose(
    people: People, out: Path, *, seed: int, test_people: int, train_groups: int, test_groups: int, steady: bool = False
) -> list[View]:
    """Write out/groups.csv and out/images, four views a group. With `steady`, nobody leaves or passes by."""
    rng = np.random.default_rng(seed)
    cast = rng.permutation(sorted(people.names)).tolist()
    splits = ("train", cast[test_people:], train_groups), ("test", cast[:test_people], test_groups)
    for split, pool, most in splits:
        if most and len(pool) < FEWEST_PEOPLE:
            raise InputError(f"the {split} split gets {len(pool)} of {len(cast)} people and needs {FEWEST_PEOPLE}")
    (out / "images").mkdir(parents=True, exist_ok=True)
    views = []
    for split, pool, most in splits:
        for number, group in enumerate(progress(list(_groups(rng, pool, most)), f"Composing {split}")):
            others = [name for name in pool if name not in group]
            for camera in (1, 2, 1, 2):
                pixels, members = _scene(rng, people, group, others, camera, steady)
                image = out / "images" / f"{rng.bytes(6).hex()}.jpg"
                image.write_bytes(encode_picture(pixels))
                role = "" if split == "train" else ("query", "gallery")[camera - 1]
                views.append(View(image, members, f"{split}{number:03d}", str(camera), split, role))
    write_table(out / "groups.csv", views)
    return views


def _groups(rng: np.random.Generator, pool: list[str], most: int) -> Iterator[list[str]]:
    """Up to `most` groups, no two sharing more than one person, so that each query has one right answer."""
    names, together, found = np.array(pool), set[tuple[str, str]](), 0
    for _ in range(50 * most):
        size = rng.choice(SIZES, p=SIZE_SHARES)
        for _ in range(200):
            group = rng.choice(names, size, replace=False).tolist()
            if together.isdisjoint(pairs := set(combinations(sorted(group), 2))):
                together |= pairs
                found += 1
                yield group
                break
        if found == most:
            return


def _scene(
    rng: np.random.Generator, people: People, group: list[str], others: list[str], camera: int, steady: bool
) -> tuple[np.ndarray, tuple[Member, ...]]:
    present, bystanders = group, []
    if not steady:
        present = group[:-1] if len(group) > 2 and rng.random() < ABSENCE_CHANCE else group
        bystanders = rng.choice(others, rng.choice(len(BYSTANDER_SHARES), p=BYSTANDER_SHARES), replace=False).tolist()
    names, places = present + bystanders, _places(rng, len(present), len(bystanders))
    pixels, members = _ground(rng), []
    for i in _far_to_near(places):
        x1, y1, x2, y2 = box = _box(places[i])
        pixels[y1:y2, x1:x2] = cv2.resize(people.crop(names[i], camera, rng), (x2 - x1, y2 - y1))
        loose = (box + rng.normal(0, 0.015 * (y2 - y1), 4)).round(1)
        members.append(Member(tuple(loose.tolist()), names[i] if i < len(present) else "", ""))
    return pixels, tuple(members[i] for i in rng.permutation(len(members)))


def _places(rng: np.random.Generator, members: int, bystanders: int) -> list[Place]:
    """Members stand close together in a fresh order and bystanders stand apart, unless they straggle or mingle."""
    straggling = rng.random() < STRAGGLER_CHANCE
    mingling = rng.random(bystanders) < MINGLING_CHANCE
    while True:
        distance = rng.uniform(9, 13)
        across = np.cumsum(rng.uniform(0.45, 0.9, members))
        across = rng.permutation(across - across.mean() + rng.uniform(-1, 1))
        across = np.r_[across, rng.uniform(-2.5, 2.5, bystanders)]
        apart = np.r_[np.arange(members) == (rng.integers(members) if straggling else -1), ~mingling]
        far = rng.choice([-1, 1], len(across)) * rng.uniform(1.5, 5, len(across))
        away = distance + np.where(apart, far, rng.uniform(-0.8, 0.8, len(across)))
        places = list(zip(across.tolist(), away.tolist(), strict=True))
        if _all_visible(places):
            return places


def _far_to_near(places: list[Place]) -> np.ndarray:
    return np.argsort([-away for _, away in places])


def _box(place: Place) -> np.ndarray:
    scale = FOCAL / place[1]
    centre, foot, half = WIDTH / 2 + place[0] * scale, HORIZON + CAMERA_HEIGHT * scale, PERSON_WIDTH * scale / 2
    return np.array([centre - half, foot - PERSON_HEIGHT * scale, centre + half, foot]).round().astype(int)


def _all_visible(places: list[Place]) -> bool:
    """Whether everyone is inside the picture and at least 60% uncovered."""
    boxes = np.array([_box(place) for place in places])
    if boxes.min() < 0 or (boxes[:, 2:] > (WIDTH, HEIGHT)).any():
        return False
    owner, areas = np.full((HEIGHT, WIDTH), -1, np.int8), [np.s_[y1:y2, x1:x2] for x1, y1, x2, y2 in boxes]
    for i in _far_to_near(places):
        owner[areas[i]] = i
    return all((owner[area] == i).mean() >= 0.6 for i, area in enumerate(areas))


def _ground(rng: np.random.Generator) -> np.ndarray:
    """A wall and a paved floor in perspective."""
    away = FOCAL * CAMERA_HEIGHT / np.maximum(np.arange(HEIGHT, dtype=np.float32)[:, None] - HORIZON, 1)
    across, tile = (np.arange(WIDTH, dtype=np.float32) - WIDTH / 2) * away / FOCAL, rng.uniform(0.7, 1.3)
    paving = (np.floor(across / tile) + np.floor(away / tile)).astype(np.int32) & 1
    colour = rng.uniform(110, 170) + rng.uniform(-12, 12, 3)[::-1]
    shades = np.float32(0.9) + np.array([0, 0.1, -0.2], np.float32)
    return (shades[:, None] * colour).astype(np.uint8).take(np.where(away > 22, 2, paving), axis=0)
