"""The Trainer, and the processes that share a run."""

import logging
import warnings
from typing import NamedTuple

import cv2
import torch
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.pytorch import Trainer
from lightning.pytorch.strategies import DDPStrategy

from grouprw.errors import InputError
from grouprw.hardware import Precision, default_device, fastest_precision
from grouprw.run.checkpoint import AtomicCheckpointIO
from grouprw.run.config import TrainerSettings


class Cluster(NamedTuple):
    trainer: Trainer
    precision: Precision

    @property
    def device(self) -> torch.device:
        return self.trainer.strategy.root_device

    def start(self) -> None:
        """Start the other processes, if SLURM or torchrun has not, and join them.

        Lightning would wait until `fit`; depth, detection and testing are shared too.
        """
        strategy = self.trainer.strategy
        if strategy.launcher:
            strategy.launcher.launch(lambda: None, trainer=self.trainer)
        strategy.setup_environment()


def plan_cluster(settings: TrainerSettings, steps: int = -1) -> Cluster:
    cv2.setNumThreads(0)  # pictures are spread over threads and loader processes already
    for name in ("lightning.pytorch", "lightning.fabric", "lightning.pytorch.utilities.rank_zero"):
        logging.getLogger(name).setLevel(logging.WARNING)
    # Advice that does not apply: batches depend on the step alone, and frozen normalisation layers are meant.
    for advice in ("does not have many workers", "ended before the epoch ended", "in eval mode", "LeafSpec"):
        warnings.filterwarnings("ignore", f".*{advice}")
    kind = {"auto": default_device().type, "gpu": "cuda", "cpu": "cpu"}[settings.accelerator]
    if kind == "cuda" and not torch.cuda.is_available():
        raise InputError("trainer.accelerator is gpu, but torch finds none")
    precision = fastest_precision(torch.device(kind)) if settings.precision == "auto" else settings.precision
    devices = settings.devices if settings.devices != "auto" else torch.cuda.device_count() if kind == "cuda" else 1
    # The neck sees the global batch and other statistics are frozen, so buffers agree without being sent.
    ddp = DDPStrategy(broadcast_buffers=False, gradient_as_bucket_view=True)
    try:
        trainer = Trainer(
            accelerator=kind,
            devices=devices,
            num_nodes=settings.num_nodes,
            strategy=ddp if devices * settings.num_nodes > 1 else "auto",
            precision=precision,
            max_steps=steps,
            max_epochs=-1,
            plugins=[AtomicCheckpointIO()],
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
    except (MisconfigurationException, ValueError, RuntimeError) as error:
        raise InputError(f"trainer: {error}") from None
    return Cluster(trainer, precision)
