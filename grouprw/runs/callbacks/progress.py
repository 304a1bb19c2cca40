"""One bar for the whole training, in optimiser steps, and one for a long test."""

from typing import Any

from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import ProgressBar
from tqdm import tqdm


class StepProgress(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self.bar, self.hidden = tqdm(disable=True), False

    def disable(self) -> None:
        self.hidden = True

    def enable(self) -> None:
        self.hidden = False

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar = tqdm(
            None, "Training", trainer.max_steps, initial=trainer.global_step, mininterval=1, disable=self.hidden
        )

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        if trainer.global_step % trainer.log_every_n_steps == 0 or trainer.should_stop:  # type: ignore[attr-defined]
            self.bar.set_postfix(loss=float(trainer.callback_metrics["loss/total"]), refresh=False)
        self.bar.update(trainer.global_step - self.bar.n)

    def on_test_start(self, trainer: Trainer, module: LightningModule) -> None:
        total = sum(trainer.num_test_batches)
        self.bar = tqdm(None, "Describing views", total, leave=False, delay=2, mininterval=1, disable=self.hidden)

    def on_test_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        self.bar.update()

    def on_test_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self.bar.close()
