"""Depth, detection and matching on real frames of PETS 2009."""

import csv
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import combinations
from pathlib import Path

import numpy as np
import torch
import transformers
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_iou

from benchmarks.accuracy import against_assignment, described_by, described_test, only
from benchmarks.harness import DEVICE
from grouprw import GroupReID, Matcher, Photo
from grouprw.data.members import Member
from grouprw.data.pictures import verify
from grouprw.data.settings import DetectorSettings
from grouprw.data.view import View
from grouprw.perception.depth import add_depth, inverse_depth_from_map
from grouprw.perception.detector import PersonDetector
from grouprw.perception.settings import DepthSettings

SAME_PERSON = {"19": "1", "13": "2", "11": "3", "12": "4", "9": "5", "10": "6", "14": "8", "15": "8", "18": "8"}
"""A track restarts when its person comes back. These links are model-labelled, and leave ten people."""


def _pets(folder: Path, label: str = "true_metres") -> list[View]:
    """Each frame as a view, in order of time, with this column as its people's labels."""
    frames: dict[str, list[Member]] = {}
    for row in csv.DictReader((folder / "people.csv").read_text().splitlines()):
        box = tuple(float(row[edge]) for edge in ("x1", "y1", "x2", "y2"))
        frames.setdefault(row["image"], []).append(Member(box, row[label], ""))
    return verify([View(folder / image, tuple(members)) for image, members in sorted(frames.items())])


def depth_order(options: Namespace) -> None:
    """The share of people over 1 m apart whom each depth source puts in the right order (--pets)."""
    views = _pets(options.pets)
    sources = {name: add_depth(views, DepthSettings(source=name), DEVICE) for name in ("dpt", "geometry")}
    maps = transformers.pipeline("depth-estimation", DepthSettings().model)([str(view.image) for view in views])
    sources["transformers' pipeline"] = [
        replace(view, inverse_depth=tuple(inverse_depth_from_map(view, found["predicted_depth"].cpu().numpy())))
        for view, found in zip(views, maps, strict=True)
    ]
    for name, placed in sources.items():
        right = [
            (float(first) < float(second)) == (near > other)
            for view in placed
            for (first, near), (second, other) in combinations(zip(view.people, view.inverse_depth, strict=True), 2)
            if abs(float(first) - float(second)) > 1
        ]
        print(f"  {name}: {np.mean(right):.1%} of {len(right)} pairs")


def detection(options: Namespace) -> None:
    """Recall and precision of the default detector at IoU 0.5 (--pets)."""
    views, hits = _pets(options.pets), 0
    found = PersonDetector(DetectorSettings()).to(DEVICE).detect(views)
    for view, members in zip(views, found, strict=True):
        close = (
            box_iou(torch.tensor([m.box for m in members]).view(-1, 4), torch.from_numpy(view.boxes)) >= 0.5
        ).numpy()
        hits += close[linear_sum_assignment(close, maximize=True)].sum()
    print(f"  recall {hits / sum(map(len, views)):.3f}, precision {hits / sum(map(len, found)):.3f}")


def neighbours(options: Namespace) -> None:
    """Real frames through the API: is the best match the next frame, and is who-is-who right? (--pets, --runs)"""
    views = _pets(options.pets, "track")
    time_of, photos = {view.image: time for time, view in enumerate(views)}, [Photo(v.image, v.boxes) for v in views]
    for run in (None, *options.runs):
        matcher = Matcher(run and run / "last.ckpt")
        rankings = matcher.match(options.pets / "images", options.pets / "images", top=1).rankings
        gaps = np.array([abs(time_of[each.query.image] - time_of[each.matches[0].gallery.image]) for each in rankings])
        right = made = wanted = 0
        for ranking in matcher.match(photos, photos, top=len(views)).rankings:
            for match in ranking.matches:
                first, second = time_of[match.query.image], time_of[match.gallery.image]
                if 0 < second - first <= 3:
                    asked, found = views[first].people, views[second].people
                    right += sum(asked[i] == found[j] for i, j, _ in match.people)
                    made, wanted = made + len(match.people), wanted + len(set(asked) & set(found))
        print(f"  {run.name if run else 'untrained'}: best match 1 frame away {np.mean(gaps == 1):.1%}")
        print(f"    within 3: {np.mean(gaps <= 3):.1%}; precision {right / made:.1%}, recall {right / wanted:.1%}")


def _regrouped(frames: list[View], features: list[torch.Tensor], seed: int) -> Iterator[tuple[View, torch.Tensor]]:
    """Groups of 2 to 4 tracks, wherever they stand, in two frames 2 to 4 apart. A quarter of the views gain someone."""
    rng, groups = np.random.default_rng(seed), list[set[str]]()
    for _ in range(3000):
        first = rng.integers(len(frames) - 4)
        times, size = (first, first + rng.integers(2, 5)), rng.integers(2, 5)
        group = set(rng.permutation(sorted(set(frames[first].people) & set(frames[times[1]].people)))[:size])
        if len(group) < size or any(len(group & other) > 1 for other in groups):
            continue
        groups.append(group)
        for time, role in zip(times, ("query", "gallery"), strict=True):
            extra = rng.permutation(sorted(set(frames[time].people) - group))[: int(rng.random() < 0.25)]
            yield only(group | set(extra), replace(frames[time], group=str(len(groups)), role=role), features[time])


@cache
def _described_pets(model: GroupReID, folder: Path, late: bool) -> tuple[list[View], list[torch.Tensor]]:
    frames = _pets(folder, "track")
    return described_by(model, frames[len(frames) // 2 + 1 :] if late else frames)


def pets_groups(
    model: GroupReID, folder: Path, merged: bool, late: bool = False
) -> list[Iterator[tuple[View, torch.Tensor]]]:
    """Ten draws, from all frames or from the `late` half.

    Unless the tracks of one person are `merged`, two groups can be the very same people.
    """
    frames, features = _described_pets(model, folder, late)
    if merged:
        members = (
            [each._replace(person=SAME_PERSON.get(each.person, each.person)) for each in frame.members]
            for frame in frames
        )
        frames = [replace(frame, members=tuple(own)) for frame, own in zip(frames, members, strict=True)]
    return [_regrouped(frames, features, seed) for seed in range(100, 110)]


def regrouped(options: Namespace) -> None:
    """The full model against plain assignment, on groups drawn from real frames' people (--pets, --runs)."""
    models = [described_test(run)[0] for run in options.runs]
    tests = ((model, draw) for model in models for draw in pets_groups(model, options.pets, False))
    against_assignment("10 draws a run", tests)


CASES = [depth_order, detection, neighbours, regrouped]
