"""The untrained matcher at the sizes of the real datasets, and its walk beside pygmtools'."""

from argparse import Namespace
from functools import partial
from itertools import product

import numpy as np
import pygmtools
import torch

from benchmarks.harness import (
    CSG_DISTRACTORS,
    CSG_QUERIES,
    DEVICE,
    describe,
    described_task,
    drawn_dataset,
    extra_memory,
    race,
    seconds,
    sizes_of,
)
from grouprw import GroupReID
from grouprw.data.pictures import verify
from grouprw.evaluation.evaluate import score
from grouprw.models.encoders.histograms import BINS, CHANNELS, STRIPES
from grouprw.models.matchers.multigrain.hypergraphs import distinct
from grouprw.models.matchers.multigrain.orders import Pairs
from grouprw.models.matchers.multigrain.settings import MultiGrainSettings
from grouprw.models.matchers.multigrain.walk import multi_order_walk
from grouprw.models.matchers.shortlists import one_to_one

SETTINGS = MultiGrainSettings()
MODEL = GroupReID.from_config("multigrain.yaml").to(DEVICE).eval()
task_of = partial(described_task, parts=STRIPES, width=CHANNELS * BINS)


def histograms(options: Namespace) -> None:
    """Describing people by colour and texture, from picture files."""
    views = verify(drawn_dataset("data", 0, 60))
    took = race(options.repeats, ours=lambda: describe(MODEL, views))["ours"]
    print(f"  {sum(map(len, views)) / took:.0f} crops a second")


def grain_small(options: Namespace) -> None:
    """The whole matcher on a Road-sized test and on one pair of 20-person views."""
    road = np.random.default_rng(0).permutation(np.repeat([2, 3, 4, 5, 6, 7, 8], [35, 44, 36, 25, 12, 7, 3])).tolist()
    for queries, gallery in ((road[:81], road[81:]), ([20], [20])):
        took = race(
            options.repeats, ours=partial(score, MODEL.matcher, MODEL.shortlist, *task_of(queries, gallery, "query"))
        )["ours"]
        print(f"  {len(queries)} x {len(gallery)} views of {np.mean(queries + gallery):.1f} people: {took:.2f} s")


def grain_csg(options: Namespace) -> None:
    """The whole matcher on a CSG-sized test, once."""
    with extra_memory() as peak:
        task, described = task_of(sizes_of(CSG_QUERIES), sizes_of(CSG_DISTRACTORS), "")
        took = seconds(partial(score, MODEL.matcher, MODEL.shortlist, task, described))
    print(f"  {len(task.queries)} x {len(task.gallery)}: {took:.0f} s, {peak[0]:.2f} GB with the features")


def _planted(count: int, n: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Affinities (B, n n, n n) between people and a shuffled, noisy copy of them, and the true matches (B, n, n)."""
    torch.manual_seed(n)
    looks, places, truth = (
        torch.randn(count, n, 8),
        torch.rand(count, n, 2),
        torch.eye(n)[torch.rand(count, n).argsort(1)],
    )
    other_looks, other_places = (
        truth.mT @ looks + torch.randn_like(looks),
        truth.mT @ places + 0.1 * torch.randn_like(places),
    )
    nodes = torch.cosine_similarity(looks[:, :, None], other_looks[:, None], dim=-1).mul(3).sigmoid().flatten(1)
    lengths = (
        torch.cdist(places, places)[:, :, None, :, None] - torch.cdist(other_places, other_places)[:, None, :, None]
    )
    allowed = distinct(n, 2, truth.device)[:, None, :, None] & distinct(n, 2, truth.device)[None, :, None]
    edges = (-(lengths**2) / 0.05).exp().view(count, n * n, n * n)
    affinity = (0.4 * (nodes[:, :, None] + nodes[:, None]) + 0.2 * edges) * allowed.view(n * n, n * n)
    return affinity.to(DEVICE), truth.to(DEVICE)


def walk(options: Namespace) -> None:
    """The second-order walk against pygmtools.rrwm at its fastest settings that match within a point of its best."""
    for n, count in ((4, 4000), (10, 400)):
        affinity, truth = _planted(count, n)
        sizes = torch.full((count,), n, device=DEVICE)

        def ours(affinity: torch.Tensor = affinity, truth: torch.Tensor = truth) -> torch.Tensor:
            return multi_order_walk([Pairs(affinity).step], truth, SETTINGS.walk_steps)

        def right(x: torch.Tensor, truth: torch.Tensor = truth) -> float:
            return 100 * float((one_to_one(x.contiguous()) * truth).sum() / truth.sum())

        tried = []
        for steps, sinkhorn in [*product((1, 2, 3, 5, 10), (2, 4, 10)), (50, 20)]:
            peer = partial(
                pygmtools.rrwm, affinity, sizes, sizes, n, n, max_iter=steps, sk_iter=sinkhorn, backend="pytorch"
            )
            tried.append((right(peer().mT), seconds(peer), peer))  # it numbers candidates by column
        best = max(accuracy for accuracy, *_ in tried)
        accuracy, _, peer = min((each for each in tried if each[0] >= best - 1), key=lambda each: each[1])
        times = race(3 * options.repeats, ours=ours, peer=peer)
        print(f"  {n} x {n}: {count / times['ours']:.0f} pairs a second, {times['peer'] / times['ours']:.1f}x")
        print(f"    {right(ours()):.1f}% right against {accuracy:.1f}% with {peer.keywords}; its best is {best:.1f}%")


CASES = [histograms, grain_small, grain_csg, walk]
