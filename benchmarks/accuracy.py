"""What the group modules and the shortlist are worth, on the test splits of trained runs."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment

from benchmarks.harness import DEVICE, PRECISION
from grouprw.data.dataset import load_dataset
from grouprw.data.view import View
from grouprw.retrieval.contract import Descriptions, Method
from grouprw.retrieval.describe import assemble, features_of, prepare
from grouprw.retrieval.evaluate import score
from grouprw.retrieval.metrics import rank_queries
from grouprw.retrieval.protocol import Task
from grouprw.run.checkpoint import method_for_test, read_checkpoint

PENALTIES = (0, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)
LEVELS = (0, 0.1, 0.2, 0.3, 0.4, 0.5)


def described_by(run: Path, views: list[View] | None = None) -> tuple[Method, list[View], list[torch.Tensor]]:
    """A run's model, with these views or its own test split, and their features."""
    checkpoint = read_checkpoint(run / "last.ckpt")
    method = method_for_test(checkpoint.config, checkpoint).to(DEVICE)
    views = prepare(views or load_dataset(checkpoint.config.data).test, method.needs, DEVICE)
    return method, views, features_of(method, views, PRECISION)


_described = cache(described_by)


def only(people: set[str], view: View, features: torch.Tensor) -> tuple[View, torch.Tensor]:
    kept = [i for i, person in enumerate(view.people) if person in people]
    members, nearness = tuple(view.members[i] for i in kept), tuple(view.nearness[i] for i in kept)
    return replace(view, members=members, nearness=nearness), features[kept]


def _steady(views: list[View], features: list[torch.Tensor]) -> Iterator[tuple[View, torch.Tensor]]:
    """Each view with only the members who are in every view of its group."""
    for view, described in zip(views, features, strict=True):
        always = set.intersection(*(set(other.people) for other in views if other.group == view.group)) - {""}
        yield only(always, view, described)


def _assignment(task: Task, described: Descriptions) -> np.ndarray:
    """(settings, 2) Rank-1 and mAP of Hungarian matching on cosines, less a level, with a price on the unmatched."""
    queries, gallery = (described.select(side.to(DEVICE)) for side in (task.queries, task.gallery))
    cosine = (queries.features.flatten(1) @ gallery.features.flatten(1).T / queries.features.shape[1]).cpu()
    matched = np.full((len(queries), len(gallery), int(described.sizes.max())), np.nan)
    for q, rows in enumerate(cosine.split(queries.sizes.tolist())):
        for g, block in enumerate(rows.split(gallery.sizes.tolist(), 1)):
            matched[q, g, : min(block.shape)] = block.numpy()[linear_sum_assignment(-block.numpy())]
    surplus, found = (queries.sizes[:, None] - gallery.sizes).abs().cpu().numpy(), []
    for penalty, level in ((penalty, level) for penalty in PENALTIES for level in LEVELS):
        scores = np.nansum(np.maximum(matched - level, -2 * penalty), 2) - penalty * surplus
        first_hit, precision = rank_queries(torch.from_numpy(scores), *task.judge(torch.arange(len(queries))))
        found.append([100 * (first_hit == 1).double().mean(), 100 * precision.mean()])
    return np.array(found)


def against_assignment(name: str, tests: Iterable[tuple[Method, Iterable[tuple[View, torch.Tensor]]]]) -> None:
    """Print the mean over these tests of the full model, and of the baseline at its one best setting for them."""
    full, plain = [], []
    for method, pairs in tests:
        views, features = zip(*pairs, strict=True)
        task, described = Task(views), assemble(views, features, DEVICE)
        results = score(method, task, described)
        full.append([results.cmc[0], results.mean_ap])
        plain.append(_assignment(task, described))
    best = np.array(plain)[:, np.mean(plain, 0)[:, 0].argmax()]
    for label, values in (("full model", full), ("assignment", best)):
        print(f"  {name}, {label}: Rank-1 and mAP {np.mean(values, 0).round(1)}")


def modules(options: Namespace) -> None:
    """The full model against plain assignment on the same encoder, at that baseline's best setting (--runs)."""
    for name, choose in (("as composed", zip), ("steady", _steady)):
        against_assignment(name, ((method, choose(*test)) for method, *test in map(_described, options.runs)))


def shortlist(options: Namespace) -> None:
    """mAP with a shortlist of a tenth of the gallery, and with every pair scored in full (--runs)."""
    for run in options.runs:
        method, views, features = _described(run)
        task, found, settings = Task(views), [], method.settings
        for length in (len(task.gallery) // 10, len(task.gallery)):
            method.settings = settings.model_copy(
                update={"matcher": settings.matcher.model_copy(update={"shortlist": length})}
            )
            found.append(score(method, task, assemble(views, features, DEVICE)).mean_ap)
        method.settings = settings
        print(f"  {run.name}: {found[0]:.2f} against {found[1]:.2f}")


CASES = [modules, shortlist]
