"""The training loader: one endless stream of batches, handed out an epoch at a time."""

from collections.abc import Iterator
from itertools import count

from lightning.pytorch import Trainer
from torch.utils.data import DataLoader

from grouprw.data.batches import TrainingBatch, TrainingBatches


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
                numbers = count(number)
                self._stream = iter(
                    DataLoader(self.batches, None, sampler=numbers, num_workers=self.workers, pin_memory=self.pinned)
                )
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
