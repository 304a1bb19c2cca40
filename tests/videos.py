"""Footage of drawn people who walk across the picture."""

from pathlib import Path

import cv2
import numpy as np
from support import write_video

from grouprw.data.synthetic.demo import DrawnPeople

PEOPLE = DrawnPeople(30)
FRAMES, WIDE, HIGH = 50, 26, 68
"""For which each person is in view, and their box."""


def walk(path, parties, camera=1):
    """A video, and the file of its tracks. A party is its first frame, its row and its people, whose numbers are
    their tracks' too, with 100 added each time that they come again."""
    rng, lines = np.random.default_rng(camera), []
    frames, seen = np.full((max(start for start, *_ in parties) + FRAMES, 300, 400, 3), 128, np.uint8), []
    for start, row, people in parties:
        for place, person in enumerate(people):
            number = person + 100 * seen.count(person)
            seen.append(person)
            for step in range(person % 3 * 3, FRAMES):
                if step % 10 == 0 or step < 10:
                    crop = cv2.resize(PEOPLE.crop(PEOPLE.names[person], camera, rng), (WIDE, HIGH))
                x = 10 + 5 * step + 30 * place
                frames[start + step, row : row + HIGH, x : x + WIDE] = crop
                lines.append(f"{start + step + 1},{number},{x},{row},{WIDE},{HIGH}")
    write_video(str(path), frames)
    (tracks := Path(path).with_suffix(".txt")).write_text("\n".join(lines))
    return Path(path), tracks


def two_cameras(folder):
    """People 1 to 3 come again in another order, and nobody else does. 6 and 9 walk alone."""
    hall = walk(folder / "hall.mp4", [(0, 10, [1, 2, 3]), (25, 220, [4, 5]), (70, 10, [6])])
    door = walk(folder / "=door.mp4", [(0, 220, [7, 8]), (30, 10, [3, 1, 2]), (75, 220, [9])], camera=2)
    return [hall[0], door[0]], [hall[1], door[1]]
