"""What happens between training steps: logs, validation, checkpoints and stopping."""

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil
import torch
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor
from tqdm import tqdm

from grouprw.data.batches import TrainingBatch
from grouprw.errors import InputError
from grouprw.retrieval.calibration import Calibration, calibrate
from grouprw.retrieval.evaluate import Results
from grouprw.run.config import TrainerSettings
from grouprw.run.slurm import Requeue
from grouprw.run.tracking import Tracker


class Monitor(Callback):
    """Sums what a step returns on the device, and reads it back only to write a log entry."""

    def __init__(self, tracker: Tracker, every: int) -> None:
        self.tracker, self.every = tracker, every
        self._restart()

    def _restart(self) -> None:
        self.sums: dict[str, Tensor] = {}
        self.steps, self.crops, self.since = 0, 0, time.perf_counter()

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        hidden = not trainer.is_global_zero
        self.bar = tqdm(None, "Training", trainer.max_steps, initial=trainer.global_step, mininterval=1, disable=hidden)
        self._restart()

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, _: int) -> None:
        assert isinstance(batch, TrainingBatch)
        self.sums = {name: self.sums.get(name, 0) + value.detach() for name, value in outputs.items()}
        self.steps, self.crops = self.steps + 1, self.crops + len(batch.people)
        self.bar.update()
        if trainer.global_step % self.every and trainer.global_step < trainer.max_steps:
            return
        values = {name: float(total) / self.steps for name, total in self.sums.items()}
        values["loss/total"] = values.pop("loss")
        if not math.isfinite(values["loss/total"]):
            raise diverged(trainer.global_step)
        on_gpu, groups = module.device.type == "cuda", trainer.optimizers[0].param_groups
        memory = torch.cuda.max_memory_allocated() if on_gpu else psutil.Process().memory_info().rss
        values |= {"lr/backbone": groups[0]["lr"], "lr/head": groups[-1]["lr"], "memory/gigabytes": memory / 1e9}
        values["throughput/crops_per_second"] = self.crops / (time.perf_counter() - self.since)
        self.tracker.log(values, trainer.global_step)
        self.bar.set_postfix(loss=values["loss/total"], refresh=False)
        self._restart()

    def on_train_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.bar.close()

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        if hasattr(self, "bar"):
            self.bar.close()


def diverged(step: int) -> InputError:
    return InputError(
        f"the loss or the weights stopped being finite by step {step}. last.ckpt, if there is one, is from before that."
        " Try a lower model.optimiser.lr, or --trainer.precision 32-true"
    )


class Keeper(Callback):
    """Validates, saves last.ckpt and leaves on SLURM's signal, always after a whole step."""

    def __init__(
        self,
        path: Path,
        settings: TrainerSettings,
        tracker: Tracker,
        requeue: Requeue,
        validate: Callable[[], Results] | None,
        record: Callable[[Calibration | None], dict[str, Any]],
    ) -> None:
        self.path, self.settings, self.tracker, self.requeue = path, settings, tracker, requeue
        self.validate, self.record = validate, record
        self.calibration: Calibration | None = None

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, _: int) -> None:
        step, settings = trainer.global_step, self.settings
        last = step == trainer.max_steps
        # Processes can agree only by waiting for each other, which they do at a log entry anyway.
        leaving = (trainer.world_size == 1 or step % settings.log_every_n_steps == 0) and self.requeue.agreed()
        validating = last or (step % settings.val_check_interval == 0 and not leaving)
        saving = last or leaving or step % settings.checkpoint_interval == 0
        if (validating or saving) and not all(tensor.isfinite().all() for tensor in module.state_dict().values()):
            raise diverged(step)
        self.calibration = None  # it holds only for the weights that it was fitted to
        if validating and self.validate:
            module.eval()
            results = self.validate()
            module.train()
            self.calibration = calibrate(results)
            self.tracker.log({f"val/{key}": value for key, value in results.metrics.items() if value is not None}, step)
        if saving:
            trainer.save_checkpoint(self.path)
        if leaving:
            self.requeue.leave()

    def on_save_checkpoint(self, trainer: Trainer, module: LightningModule, checkpoint: dict[str, Any]) -> None:
        checkpoint["grouprw"] = self.record(self.calibration)
