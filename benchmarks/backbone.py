"""Whole commands beside the bare backbone, and with fast.yaml beside without it."""

import copy
import csv
import os
import shutil
import statistics
from argparse import Namespace
from functools import partial
from itertools import product
from pathlib import Path

import timm
import torch

from benchmarks.harness import DEVICE, PRECISION, QUIET, csg_like, grouprw, race, seconds
from benchmarks.turns import Turns
from grouprw import GroupDataModule, GroupReID
from grouprw.config.files import read_layer
from grouprw.config.layers import resolve
from grouprw.hardware import DTYPES, autocast

CSG, FAST = ("--data.format", "csg", "--data.root", "csg", *QUIET), ("--config", "fast.yaml")
BATCHES = (128, 512) if DEVICE.type == "cuda" else (4, 16)
STEPS = 20 if DEVICE.type == "cuda" else 3


def bare_backbone(config: str) -> torch.nn.Module:
    keys = resolve([read_layer(config)]).model.encoder
    return timm.create_model(keys.backbone, img_size=keys.size, num_classes=0, drop_path_rate=keys.drop_path).to(DEVICE)


@torch.inference_mode()
def _forward(model: torch.nn.Module, dtype: torch.dtype, batch: int, pixels: torch.Tensor) -> None:
    for some in pixels.split(batch):
        model(some.to(dtype))


def best_forward(model: torch.nn.Module, pixels: torch.Tensor) -> partial[None]:
    """timm's forward pass at its fastest precision and batch size. Its weights are converted whole, and only once."""
    models = {dtype: copy.deepcopy(model).eval().to(dtype) for dtype in {torch.float32, DTYPES[PRECISION]}}
    ways = [partial(_forward, models[dtype], dtype, batch, pixels) for dtype, batch in product(models, BATCHES)]
    rounds = [{way: seconds(way) for way in ways} for _ in range(8)]
    return min(ways, key=lambda way: statistics.geometric_mean(times[way] for times in rounds))


def _train_a_step(config: str, run: str, *overlay: str) -> None:
    """Leaves a checkpoint to test. The test's speed does not depend on its training."""
    if not Path("few").exists():
        csg_like("few", 2, 1, seed=1)
    keys = "--data.groups_per_batch", 2, "--data.views_per_group", 2, "--trainer.max_steps", 1, "--data.root", "few"
    grouprw("train", "--config", config, *overlay, *CSG, *keys, "--model.depth.source", "geometry", "--run_dir", run)


def _test(run: str, *keys: str) -> None:
    grouprw("test", "--ckpt", f"{run}/last.ckpt", *CSG, *keys)


def _against_forward(config: str, options: Namespace, **overlays: tuple[str, ...]) -> None:
    crops = csg_like("csg", 2, 25 * options.scale)
    with Turns() as turns:
        for name, overlay in overlays.items():
            turns.untimed(partial(_train_a_step, config, name, *overlay))
        model, data = GroupReID.load_from_checkpoint("exact/last.ckpt"), GroupDataModule("csg", format="csg")
        data.needs = model.needs
        pixels = torch.cat([batch.crops for batch in data.loader("test")])[: BATCHES[-1]]
        pixels = ((pixels - model.encoder.mean) / model.encoder.std).permute(0, 3, 1, 2).contiguous().to(DEVICE)
        forward, passes = best_forward(bare_backbone(config), pixels), 1 + model.settings.encoder.mirror
        print(f"  timm runs {passes} x {crops} crops as {forward.args[1]}, in batches of {forward.args[2]}")
        for name in overlays:
            rounds = [turns.time(partial(_test, name), forward) for _ in range(options.repeats)]
            ratios = [bare * passes * crops / len(pixels) / test for test, bare in rounds]
            each = ", ".join(f"{ratio:.2f}x in {test:.1f} s" for ratio, (test, _) in zip(ratios, rounds, strict=True))
            print(f"  {name}: {statistics.median(ratios):.2f}x as fast ({each})", flush=True)


def whole_test(options: Namespace) -> None:
    """`grouprw test` with ViT-B at 256 x 128, with and without fast.yaml, against timm's forward pass."""
    _against_forward("csg_vit.yaml", options, exact=(), fast=FAST)


def small_test(options: Namespace) -> None:
    """`grouprw test` with small.yaml, against timm's forward pass over the crops and their mirror images."""
    _against_forward("small.yaml", options, exact=())


def training_step(options: Namespace) -> None:
    """A step of `grouprw train` with ViT-B, with and without fast.yaml, against the bare backbone's step."""
    groups, model = 4 * options.scale, bare_backbone("csg_vit.yaml")
    for block in model.blocks:
        block.attn.fused_attn = DEVICE.type != "cpu"  # the faster kernel for training, as in our own encoder
    csg_like("csg", 4 * groups, 1)
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    pixels = torch.randn(5 * groups, 3, 256, 128, device=DEVICE)  # a view of CSG has 2.5 people

    def bare() -> None:
        with autocast(DEVICE, PRECISION):
            loss = model(pixels).float().square().mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    def rates(*overlay: str) -> list[float]:
        keys = "--data.groups_per_batch", groups, "--data.views_per_group", 2, "--model.depth.source", "geometry"
        keys += "--trainer.max_steps", 1 + STEPS, "--trainer.log_every_n_steps", 1, "--data.val_share", 0
        grouprw("train", "--config", "csg_vit.yaml", *overlay, *CSG, *keys, "--run_dir", "run")
        rows = csv.DictReader(Path("run/logs/version_0/metrics.csv").read_text().splitlines())
        shutil.rmtree("run")
        return [float(rate) for row in rows if (rate := row["throughput/crops_per_second"])][1:]

    bare()
    found: dict[str, list[float]] = {"exact": [], "bare": [], "fast": []}
    for _ in range(options.repeats):
        found["exact"] += rates()
        found["bare"] += [len(pixels) / seconds(bare) for _ in range(STEPS)]
        found["fast"] += rates(*FAST)
    for name, rate in (medians := {name: statistics.median(each) for name, each in found.items()}).items():
        print(f"  {name}: {rate:.2f} crops a second, {rate / medians['bare']:.2f}x as fast")


def first_run(options: Namespace) -> None:
    """`grouprw test` with ViT-B and DPT on pictures that no cache knows, with fast.yaml against without it."""
    crops = csg_like("csg", 2, 5 * options.scale)
    _train_a_step("csg_vit.yaml", "fast", *FAST)
    _train_a_step("csg_vit.yaml", "exact")

    def afresh(run: str) -> None:
        shutil.rmtree(os.environ["GROUPRW_CACHE"])
        _test(run, "--model.depth.source", "dpt")

    times = race(options.repeats, fast=partial(afresh, "fast"), exact=partial(afresh, "exact"))
    print(f"  {40 * options.scale} pictures, {crops} crops: {times['exact']:.1f} s, and {times['fast']:.1f} s", end="")
    print(f" with fast.yaml, {times['exact'] / times['fast']:.2f}x as fast")


CASES = [whole_test, small_test, training_step, first_run]
