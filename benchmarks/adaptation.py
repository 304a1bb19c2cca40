"""What a model gains from training on the groups.csv that `grouprw follow` writes."""

from argparse import Namespace
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.frames import pets_groups
from benchmarks.harness import DEVICE, grouprw
from benchmarks.transfer import named_test
from grouprw import CohortMatcher, GroupReID, Tracked, follow, track
from grouprw.evaluation.evaluate import score
from grouprw.tracking.tracks import Track


def _first_half(tracked: Tracked) -> Tracked:
    early = {number: each.frames < len(tracked.clock) / 2 for number, each in tracked.tracks.items()}
    kept = [(number, tracked.tracks[number], own) for number, own in early.items() if own.any()]
    tracks = {number: Track(each.frames[own], each.boxes[own], each.detected) for number, each, own in kept}
    return replace(tracked, tracks=tracks, groups={number: tracked.groups[number][own] for number, _, own in kept})


def adaptation(options: Namespace) -> None:
    """Each run before and after training on the first half of PETS' video in --tests, on the later --pets (--fps)."""
    tracked = _first_half(track(options.tests[0], fps=options.fps))
    for run in options.runs:
        follow(tracked, checkpoint=run / "last.ckpt").save(data := Path(run.name, "data"))
        keys = "--data.root", data, "--init_from", run / "last.ckpt", "--config", "adapt.yaml"
        adapted = Path(run.name, "adapted")
        grouprw("train", "--config", "small.yaml", *keys, "--run_dir", adapted, "--wandb.mode", "disabled")
        for name, folder in (("before", run), ("after", adapted)):
            model = GroupReID.load_from_checkpoint(folder / "last.ckpt", DEVICE).eval()
            tests = [named_test("", draw)[1:] for draw in pets_groups(model, options.pets, merged=True, late=True)]
            for label, matcher in (("its matcher", model.matcher), ("its encoder alone", CohortMatcher())):
                results = [score(matcher, model.shortlist, *test) for test in tests]
                figures = np.mean([[each.cmc[0], each.mean_ap] for each in results], 0).round(1)
                print(f"  {run.name} {name}, {label}: Rank-1 and mAP {figures}", flush=True)


CASES = [adaptation]
