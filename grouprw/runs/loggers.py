"""The CSV log and W&B. Only the first process writes to them."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from lightning.pytorch import Trainer
from lightning.pytorch.loggers import CSVLogger, WandbLogger

from grouprw.runs.folder import RunFolder
from grouprw.runs.signals import SIGNALS
from grouprw.version import code_version
from grouprw.wandb_run import finish_as_preempted, start_wandb


class _WandbLogger(WandbLogger):
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """W&B's process does not outlive SLURM's SIGTERM, and this one has yet to save."""
        with suppress(*[ConnectionError] * bool(SIGNALS.asked)):
            super().log_metrics(metrics, step)


@contextmanager
def logging_to(folder: RunFolder, trainer: Trainer) -> Iterator[Any]:
    """Put the run's loggers before the user's. Yields the W&B run, or None."""
    config, run = folder.config, None
    described = config.flat() | {"code_version": code_version()}
    for logger in trainer.loggers:
        logger.log_hyperparams(described)
    if config.trainer.others.get("logger") is not False:
        trainer.loggers = [CSVLogger(folder.path, name="logs"), *trainer.loggers]
        if trainer.is_global_zero and config.wandb.mode != "disabled":
            # A sweep's agent names the run itself.
            naming = {} if "WANDB_SWEEP_ID" in os.environ else {"id": folder.run_id, "name": config.name}
            offline = config.wandb.mode == "offline"
            run = start_wandb(folder.path, config.wandb.project, offline, config=described, **naming)
            # A resumed run repeats the steps since its checkpoint, which W&B's own counter would refuse.
            run.define_metric("*", step_metric="trainer/global_step")
            trainer.loggers.insert(1, _WandbLogger(experiment=run, save_dir=folder.path))
    unfinished, closing = [run] if run else [], threading.Lock()

    def close(exit_code: int = 1) -> None:
        with closing:
            if unfinished and exit_code and SIGNALS.asked:
                finish_as_preempted(unfinished.pop(), folder.path)
            elif unfinished:
                unfinished.pop().finish(exit_code)

    SIGNALS.close_log = close
    try:
        yield run
        close(0)
    finally:
        close()
