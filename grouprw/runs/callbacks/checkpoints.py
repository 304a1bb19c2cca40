"""last.ckpt and best.ckpt, always after a whole step."""

import copy
import math
from typing import Any

import torch
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.callbacks import Checkpoint

from grouprw.progress import say
from grouprw.runs.callbacks.monitor import require_finite
from grouprw.runs.folder import RunFolder
from grouprw.runs.signals import SIGNALS, Stopped
from grouprw.training.module import GroupReID


class Checkpoints(Checkpoint):
    """Writes last.ckpt at intervals, at the end and on a signal, and best.ckpt at the highest validation mAP."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.interval = folder, folder.config.trainer.checkpoint_interval
        self.best, self.step = -math.inf, 0
        self._loop: dict[str, Any] = {}
        self._saving = False

    def state_dict(self) -> dict[str, Any]:
        return {"best": self.best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.best = state["best"]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.step = trainer.global_step
        SIGNALS.training()

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        if trainer.global_step == self.step:  # gradients are still being accumulated
            return
        self.step, self._loop = trainer.global_step, copy.deepcopy(trainer.fit_loop.state_dict())
        if self.step == trainer.max_steps:
            return
        asked = SIGNALS.asked
        if trainer.world_size > 1:  # Lightning makes the processes wait for each other before the next batch anyway
            asked = int(trainer.strategy.reduce(torch.tensor(asked, device=module.device), reduce_op="max"))
        if asked or self.step % self.interval == 0:
            self._save(trainer)
        if asked:
            SIGNALS.asked = asked
            say(f"Saved after step {self.step} of {trainer.max_steps}")
            raise Stopped

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroupReID)
        if trainer.sanity_checking or not module.results or not self._loop:
            return
        if module.results.mean_ap > self.best:
            self.best, module.record.chosen = module.results.mean_ap, "best on validation"
            trainer.save_checkpoint(self.folder.best, weights_only=True)
            module.record.chosen = None
        if self.step % self.interval == 0 and not trainer.should_stop:
            self._save(trainer)  # again, now with what the callbacks have learnt

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroupReID)
        module.fit_matcher()
        module.record.chosen = "stopped early" if trainer.global_step < trainer.max_steps else None
        self._save(trainer)
        SIGNALS.saved()

    def _save(self, trainer: Trainer) -> None:
        require_finite(trainer.lightning_module)
        self._saving = True
        trainer.save_checkpoint(self.folder.checkpoint, weights_only=False)
        self._saving = False

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        """Lightning's counters as they stood after the step, which is the one moment from which it resumes exactly."""
        if self._saving and self._loop:
            checkpoint["loops"]["fit_loop"] = self._loop
