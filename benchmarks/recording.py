"""A callback that keeps the features of every step of a run, for `earnings` to train other matchers on."""

from pathlib import Path

import torch
from lightning import Callback, LightningModule, Trainer
from torch import nn

from grouprw import Step
from grouprw.models.losses.memory import Remembered, remembered

RECORDING = "recording.pt"


class Recorder(Callback):
    def on_train_start(self, trainer: Trainer, model: LightningModule) -> None:
        def record(_: nn.Module, steps: tuple[Step]) -> None:
            self.steps.append({name: tensor.cpu() for name, tensor in remembered(steps[0]).items()})

        self.steps: list[Remembered] = []
        model.loss.register_forward_pre_hook(record)

    def on_train_end(self, trainer: Trainer, model: LightningModule) -> None:
        torch.save(self.steps, Path(trainer.default_root_dir, RECORDING))
