"""The training loader: one endless stream of batches, handed out an epoch at a time."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from itertools import count

from lightning.pytorch import Trainer
from torch.utils.data import DataLoader

from grouprw.data.batches import TrainingBatch, TrainingBatches

START_METHOD = "fork" if sys.platform == "linux" else None
"""Python's own choice is a fork server, whose workers would import the user's script again and have another parent."""


def _obey_only_the_parent(_: int) -> None:
    """SLURM signals every process of a job, and a worker that ended would take the step under way with it."""
    if not hasattr(signal, "sigwaitinfo"):
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers := {signal.SIGTERM, signal.SIGUSR1})

    def wait() -> None:
        while signal.sigwaitinfo(numbers).si_pid != os.getppid():
            pass
        os._exit(0)

    threading.Thread(target=wait, daemon=True).start()


class TrainingLoader:
    """It goes on from the Trainer's count of batches, so a resumed run gets the batch that it would have had.

    Its workers run on from one epoch into the next. It is no DataLoader, so Lightning leaves its sharding alone.
    """

    def __init__(
        self, batches: TrainingBatches, length: int, trainer: Trainer | None, *, workers: int, pinned: bool
    ) -> None:
        self.batches, self.length, self.trainer = batches, length, trainer
        self.workers, self.pinned = workers, pinned
        self._stream: Iterator[TrainingBatch] | None = None
        self._next = 0

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[TrainingBatch]:
        for _ in range(self.length):
            number = self._wanted()
            if self._stream is None or number != self._next:
                loader = DataLoader(
                    self.batches,
                    batch_size=None,
                    sampler=count(number),
                    num_workers=self.workers,
                    pin_memory=self.pinned,
                    worker_init_fn=_obey_only_the_parent,
                    multiprocessing_context=START_METHOD if self.workers else None,
                )
                self._stream = iter(loader)
            self._next = number + 1
            yield next(self._stream)

    def close(self) -> None:
        """Let the workers go."""
        self._stream = None

    def _wanted(self) -> int:
        if self.trainer is None or not self.trainer.training:
            return self._next
        drawn = self.trainer.fit_loop.total_batch_idx + 1
        return drawn % int(self.trainer.num_training_batches) if self.trainer.overfit_batches else drawn  # type: ignore[attr-defined]
