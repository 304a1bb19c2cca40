"""Videos of two cameras, composed from filmed walking paths and a collection's person crops."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np

from benchmarks.companions import Filmed
from grouprw.data.decoding import read_picture
from grouprw.tracking.tracks import Track, clipped

SECONDS, SHORTEST = 60, 4
"""Of a video, and the least that someone is in it."""
AGAIN, ALONE_AGAIN = 0.4, 0.3
"""The chance that a group of the second camera, or someone alone there, was also under the first."""


class Composed(NamedTuple):
    video: Path
    tracks: Path
    groups: list[set[int]]
    """The tracks of each labelled group, and of each person alone."""
    people: dict[int, str]
    """Who each track is."""


def _parties(film: Filmed, most: int, rng: np.random.Generator) -> list[dict[int, Track]]:
    """Groups and single people from a random stretch of a film, up to `most` people. Its frames count from 1."""
    length = round(SECONDS * film.fps)
    while True:
        start, parties = rng.integers(max(track.frames[-1] for track in film.tracks.values()) - length), []
        for place in rng.permutation(len(film.groups)):
            party = {}
            for number in sorted(film.groups[place]):
                frames = film.tracks[number].frames - start
                if (kept := (frames > 0) & (frames <= length)).sum() >= SHORTEST * film.fps:
                    party[number] = Track(frames[kept], film.tracks[number].boxes[kept])
            if party and sum(map(len, parties)) + len(party) <= most:
                parties.append(party)
        if sum(len(party) > 1 for party in parties) >= 2:
            return parties


def _cast(first: list[list[int]], second: list[list[int]], names: list[str], rng: np.random.Generator) -> list[dict]:
    """Who each track is. A group that comes again may have a member more or fewer."""
    fresh = [names[place] for place in rng.permutation(len(names))]
    before, after = {number: fresh.pop() for party in first for number in party}, {}
    waiting = [first[place] for place in rng.permutation(len(first))]
    for party in second:
        alike = [each for each in waiting if abs(len(each) - len(party)) <= (min(len(each), len(party)) > 1)]
        if alike and rng.random() < (AGAIN if len(party) > 1 else ALONE_AGAIN):
            waiting.remove(known := min(alike, key=lambda each: len(each) != len(party)))
            after |= {number: before[old] for number, old in zip(party, known, strict=False)}
        after |= {number: fresh.pop() for number in party if number not in after}
    return [before, after]


def _write(video: Path, film: Filmed, tracks: dict[int, Track], crops: dict[int, list[np.ndarray]]) -> Path:
    """Each person goes through their crops, and nearer people cover farther ones. Returns the file of tracks."""
    ground = np.random.default_rng(0).integers(100, 150, (9, 16, 1), np.uint8).repeat(3, 2)
    ground, frames, lines = cv2.resize(ground, film.extent), defaultdict(list), []
    for number, track in tracks.items():
        for place, (frame, box) in enumerate(zip(track.frames.tolist(), track.boxes, strict=True)):
            frames[frame].append((box, crops[number][len(crops[number]) * place // len(track.frames)]))
            lines.append(",".join(map(str, [frame, number, *box[:2], *(box[2:] - box[:2])])))
    with av.open(str(video), "w") as container:
        stream = container.add_stream("libx264", rate=10, options={"preset": "ultrafast", "crf": "20"})
        stream.cctx.width, stream.cctx.height = film.extent
        for frame in range(1, max(frames) + 1):
            pixels = ground.copy()
            for box, crop in sorted(frames[frame], key=lambda each: each[0][3]):
                x1, y1, x2, y2 = clipped(box, film.extent)[0].round().astype(int)
                pixels[y1:y2, x1:x2] = cv2.resize(crop, (x2 - x1, y2 - y1), interpolation=cv2.INTER_AREA)
            drawn = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            drawn.pts = round(10 * (frame - 1) / film.fps)
            container.mux(stream.encode(drawn))
        container.mux(stream.encode())
    (file := video.with_suffix(".txt")).write_text("\n".join(lines))
    return file


def compose_pair(films: list[Filmed], crops: Path, folder: Path, seed: int) -> list[Composed]:
    """Each video has its own film and stretch, so a group that comes again walks differently.

    The `crops` are named PERSON_CAMERA_INDEX.jpg, and two of their cameras are drawn.
    """
    rng, files = np.random.default_rng(seed), defaultdict[tuple[str, ...], list[Path]](list)
    for file in sorted(crops.rglob("*_*_*.*")):
        files[*file.stem.split("_")[:2]].append(file)
    names, cameras = (sorted(set(each)) for each in zip(*files, strict=True))
    chosen = [films[place] for place in rng.choice(len(films), 2, replace=False)]
    parties = [_parties(film, len(names) // 2, rng) for film in chosen]
    casts, composed = _cast(*([list(party) for party in own] for own in parties), names, rng), []
    folder.mkdir(parents=True, exist_ok=True)
    for film, own, cast, camera in zip(chosen, parties, casts, rng.permutation(cameras), strict=False):
        tracks = {number: track for party in own for number, track in party.items()}
        looks = {number: list(map(read_picture, files[cast[number], camera])) for number in tracks}
        written = _write(video := folder / f"{camera}.mp4", film, tracks, looks)
        composed.append(Composed(video, written, [set(party) for party in own], cast))
    return composed
