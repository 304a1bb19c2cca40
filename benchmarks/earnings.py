"""What each module of the matcher earns, with every variant trained on the very features that the full one met."""

from argparse import Namespace
from collections import defaultdict
from itertools import product
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from lightning import Trainer, seed_everything
from torch import Tensor, nn

from benchmarks.accuracy import described_by, steady
from benchmarks.harness import DEVICE, PRECISION
from benchmarks.transfer import Test, named_test, other_tests
from grouprw import GroupDataModule, GroupLoss, GroupReID, RandomWalkMatcher, Step, Views
from grouprw.config.files import read_layer
from grouprw.config.layers import resolve
from grouprw.data.batches import TrainingBatch
from grouprw.evaluation.evaluate import score
from grouprw.models.losses.step import named_losses
from grouprw.training.optimiser import scheduled_adamw

type Recording = list[tuple[Tensor, TrainingBatch]]
"""The features (N, P, D) and the batch of each step, on the CPU."""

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


class _WithoutDepth(RandomWalkMatcher):
    """Everyone is at one depth, as under `depth.source: none`. The encoder keeps its occlusion masks."""

    def forward(self, query: Views, gallery: Views) -> torch.Tensor:
        for side in (query, gallery):
            side.layout = F.pad(side.layout[..., :4], (0, 1), value=1)
        return super().forward(query, gallery)


class _Recorded(GroupReID):
    recording: Recording

    def on_fit_start(self) -> None:
        def record(_: nn.Module, steps: tuple[Step]) -> None:
            *tensors, number = steps[0].batch._replace(crops=torch.empty(0))
            batch = TrainingBatch(*(tensor.cpu() for tensor in tensors), number)
            self.recording.append((steps[0].features.detach().cpu(), batch))

        self.recording = []
        self.loss.register_forward_pre_hook(record)


def _trained(root: Path, options: Namespace) -> tuple[_Recorded, list[Test]]:
    config = resolve([read_layer(options.config)])
    seed_everything(config.seed, verbose=False)
    model, data = _Recorded.from_config(config), GroupDataModule.from_config(config, root)
    quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_model_summary", "enable_progress_bar"), False)
    steps = config.trainer.max_steps
    Trainer(max_steps=steps, devices=1, precision=PRECISION, limit_val_batches=0, **quiet).fit(model, datamodule=data)
    own = described_by(model.to(DEVICE).eval(), data.dataset.test)
    tests = [named_test("own test", zip(*own, strict=True)), named_test("steady", steady(*own))]
    return model, tests + other_tests(model, tuple(options.tests), options.pets)


def _retrained(model: _Recorded, variant: str, draw: int) -> nn.Module:
    """The `draw` seeds the first weights and the noise, which move the mAP by about a point."""
    (matcher_keys, loss_keys), settings = VARIANTS[variant], model.settings.optimiser
    torch.manual_seed(draw)
    matcher = (_WithoutDepth if variant == "no depth" else RandomWalkMatcher)(model.feature_shape, **matcher_keys)
    loss = GroupLoss(model.feature_shape, model.loss.prototypes.shape[1], **loss_keys).requires_grad_(False)
    groups = [{"params": list(matcher.parameters()), "lr": settings.head_lr, "weight_decay": 0}]
    optimisation = scheduled_adamw(groups, len(model.recording), settings, clipped=False)
    for features, batch in model.recording:
        torch.manual_seed(draw * len(model.recording) + batch.number)
        matcher.zero_grad()
        named_losses(loss, Step(features, features, batch, matcher))["total"].backward()
        optimisation["optimizer"].step()
        optimisation["lr_scheduler"]["scheduler"].step()
    return matcher.to(DEVICE).eval()


def earnings(options: Namespace) -> None:
    """Trains --config on each of --datasets. The mAP of its matcher with one module changed (--tests, --pets)."""
    found = defaultdict[str, dict[str, list[float]]](lambda: defaultdict(list))
    for root in options.datasets:
        model, tests = _trained(root, options)
        for variant, draw in product(VARIANTS, range(options.repeats)):
            matcher = _retrained(model, variant, draw)
            for name, task, described in tests:
                found[variant][name].append(score(matcher, model.shortlist, task, described).mean_ap)
    for variant, by_test in found.items():
        print(f"  {variant}: the mean, and each dataset's difference from the full matcher")
        for name, values in by_test.items():
            gaps = np.subtract(values, found["full"][name]).reshape(len(options.datasets), -1).mean(1)
            print(f"    {name}: {np.mean(values):.1f}, {gaps.mean():+.1f} {gaps.round(1).tolist()}")


CASES = [earnings]
