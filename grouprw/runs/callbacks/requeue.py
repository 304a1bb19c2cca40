"""SLURM's warning that a job's time is running out."""

import os
import signal
import subprocess

from lightning.pytorch import Callback, LightningModule, Trainer
from lightning.pytorch.utilities import rank_zero_only

from grouprw.errors import InputError
from grouprw.hardware import gather


class Requeue(Callback):
    """Puts the job back in the queue on SIGUSR1.

    Lightning's own handler saves in the middle of a step. This one lets training finish the step and save first.
    """

    def __init__(self) -> None:
        self.asked = self.waiting = False
        if "SLURM_JOB_ID" in os.environ:
            signal.signal(signal.SIGUSR1, self._hear)

    def _hear(self, *_: object) -> None:
        self.asked = True
        if not self.waiting:
            self.leave()  # outside training, finished work is already on disk

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        self.waiting = True

    def on_fit_end(self, trainer: Trainer, module: LightningModule) -> None:
        self.waiting = False
        if self.agreed():
            self.leave()

    def agreed(self) -> bool:
        """Whether any process was asked. Every process calls this together."""
        return any(gather([self.asked]))

    def leave(self) -> None:
        if rank_zero_only.rank == 0:  # type: ignore[attr-defined]
            job = os.environ["SLURM_JOB_ID"]
            print(f"Requeueing job {job}", flush=True)
            if subprocess.run(["scontrol", "requeue", job], check=False).returncode:
                raise InputError(f"scontrol did not requeue job {job}; submit it again to resume")
        raise SystemExit(0)
