"""What carries over to other people and cameras: ranks, probabilities, and what each module of the matcher earns."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from benchmarks.accuracy import described_by, described_test, steady
from benchmarks.frames import pets_groups
from benchmarks.harness import DEVICE
from grouprw import GroupDataModule, GroupLoss, GroupReID, Matcher, RandomWalkMatcher, Step, View, Views
from grouprw.data.dataset import load_dataset
from grouprw.data.settings import DataSettings
from grouprw.evaluation.cameras import adapt_to_cameras
from grouprw.evaluation.evaluate import score
from grouprw.evaluation.open_set import OpenSet, open_set
from grouprw.evaluation.protocol import Task
from grouprw.models.descriptions import Descriptions
from grouprw.models.losses.step import named_losses
from grouprw.report.reliability_plot import reliability_plot
from grouprw.training.describe import assemble
from grouprw.training.optimiser import scheduled_adamw

type Test = tuple[str, Task, Descriptions]
FEW_GROUPS = 14


class _WithoutDepth(RandomWalkMatcher):
    """Everyone is at one depth, as under `depth.source: none`. The encoder keeps its occlusion masks."""

    def forward(self, query: Views, gallery: Views) -> torch.Tensor:
        for side in (query, gallery):
            side.layout = F.pad(side.layout[..., :4], (0, 1), value=1)
        return super().forward(query, gallery)


VARIANTS = {
    "full": ({}, {}),
    "no depth": ({}, {}),
    "no walk": ({"selection": "none"}, {}),
    "the walk in candidate graphs": ({"selection": "soft"}, {}),
    "the paper's selection": ({"selection": "paper"}, {}),
    "no attention": ({"rounds": 0}, {}),
    "attention on features": ({"attention": "features", "rounds": 2}, {}),
    "no saturation": ({"saturation": False}, {}),
    "no camera noise": ({}, {"camera_noise": 0}),
}
"""The keys of the matcher and of the loss."""


def _test(name: str, pairs: Iterable[tuple[View, torch.Tensor]]) -> Test:
    views, features = zip(*pairs, strict=True)
    return name, Task(views), assemble(views, features, DEVICE)


def _small_galleries(views: list[View], features: list[torch.Tensor]) -> Iterator[list[tuple[View, torch.Tensor]]]:
    """Ten draws of so few groups, each with one query and one gallery view."""
    for rng in map(np.random.default_rng, range(10)):
        groups = rng.permutation(sorted({view.group for view in views}))[:FEW_GROUPS]
        places = {(views[i].group, views[i].role): i for i in rng.permutation(len(views)) if views[i].group in groups}
        yield [(views[i], features[i]) for i in places.values()]


@cache
def other_tests(model: GroupReID, folders: tuple[Path, ...], pets: Path) -> list[Test]:
    tests, small = [], []
    for folder in folders:
        described = described_by(model, load_dataset(DataSettings(root=folder)).test)
        tests.append(_test(folder.name, zip(*described, strict=True)))
        small += [_test(f"{FEW_GROUPS} views", draw) for draw in _small_galleries(*described)]
    for name, merged in (("PETS people", True), ("PETS tracks", False)):
        tests += [_test(name, draw) for draw in pets_groups(model, pets, merged)]
    return tests + small


def _tests(run: Path, options: Namespace) -> list[Test]:
    model, *own = described_test(run)
    return [_test("own test", zip(*own, strict=True)), *other_tests(model, tuple(options.tests), options.pets)]


def transfer(options: Namespace) -> None:
    """Rank-1, mAP and open-set rates of each run on its own test, on --tests and on PETS (--runs, --pets, --plot)."""
    figures, answers = defaultdict[str, list[list[float]]](list), defaultdict[str, list[OpenSet]](list)
    for run in options.runs:
        model = described_test(run)[0]
        for name, task, described in _tests(run, options):
            plain = score(model.matcher, model.shortlist, task, described)
            centred = score(
                model.matcher, model.shortlist, task, adapt_to_cameras(described, [v.camera for v in task.views])
            )
            answers[name].append(opened := open_set(task, plain.comparison))
            figures[name].append([plain.cmc[0], plain.mean_ap, centred.cmc[0], centred.mean_ap, *opened.rates.values()])
    print("  Rank-1 and mAP; the same with cameras centred; present found and absent rejected")
    for name, rows in figures.items():
        by_run = np.reshape(rows, (len(options.runs), -1, 6)).mean(1)
        print(f"  {name}: mean {by_run.mean(0).round(1)}, by run {by_run.round(1).tolist()}")
    if options.plot:
        pooled = {name: OpenSet(*map(np.concatenate, zip(*each, strict=True))) for name, each in answers.items()}
        options.plot.write_text(reliability_plot({name: each.reliability for name, each in pooled.items()}))


def _retrained(model: GroupReID, run: Path) -> Iterator[tuple[str, nn.Module]]:
    """Each variant of the matcher, trained on the run's batches with the finished encoder's features."""
    data, config = GroupDataModule.load_from_checkpoint(run / "last.ckpt"), model.record.config
    data.needs, steps = model.needs, model.record.step
    features = torch.cat(described_by(model, data.dataset.train)[1])
    batches = [data.training_batches()[number]._replace(crops=torch.empty(0)) for number in range(steps)]
    for name, (matcher_keys, loss_keys) in VARIANTS.items():
        torch.manual_seed(config.seed)
        matcher = (_WithoutDepth if name == "no depth" else RandomWalkMatcher)(model.feature_shape, **matcher_keys)
        loss = GroupLoss(model.feature_shape, len(data.identities), **loss_keys).requires_grad_(False)
        groups = [{"params": list(matcher.parameters()), "lr": model.settings.optimiser.head_lr, "weight_decay": 0}]
        optimisation = scheduled_adamw(groups, steps, model.settings.optimiser, clipped=False)
        for batch in batches:
            torch.manual_seed(batch.number)
            matcher.zero_grad()
            named_losses(loss, Step(own := features[batch.places], own, batch, matcher))["total"].backward()
            optimisation["optimizer"].step()
            optimisation["lr_scheduler"]["scheduler"].step()
        yield name, matcher.to(DEVICE).eval()


def earnings(options: Namespace) -> None:
    """The mAP of the matcher with one module changed, paired on each run's encoder (--runs, --tests, --pets)."""
    found = defaultdict[str, dict[str, list[float]]](lambda: defaultdict(list))
    for run in options.runs:
        model, *own = described_test(run)
        tests = [*_tests(run, options), _test("steady", steady(*own))]
        for variant, matcher in _retrained(model, run):
            for name, task, described in tests:
                found[variant][name].append(score(matcher, 20, task, described).mean_ap)
    for variant, by_test in found.items():
        print(f"  {variant}: the mean, and each run's difference from the full matcher")
        for name, values in by_test.items():
            gaps = np.subtract(values, found["full"][name]).reshape(len(options.runs), -1).mean(1)
            print(f"    {name}: {np.mean(values):.1f}, {gaps.mean():+.1f} {gaps.round(1).tolist()}")


def strangers(options: Namespace) -> None:
    """Queries believed in --tests folders whose query/ and gallery/ share nobody (--runs, and no checkpoint)."""
    for run in (None, *options.runs):
        matcher = Matcher(run and run / "last.ckpt")
        found = {folder.name: matcher.match(folder / "query", folder / "gallery").rankings for folder in options.tests}
        counts = (f"{name} {sum(bool(each.found) for each in asked)} of {len(asked)}" for name, asked in found.items())
        print(f"  {run.name if run else 'no checkpoint'}: {', '.join(counts)}")


CASES = [transfer, earnings, strangers]
