"""Gradients that do not depend on when a run was last started."""

import torch
import torch.distributed as dist
from lightning.pytorch import Callback, LightningModule, Trainer
from torch import Tensor
from torch.futures import Future
from torch.nn.parallel import DistributedDataParallel


def _mean_by_rank(_: object, bucket: dist.GradBucket) -> Future[Tensor]:
    gradients = bucket.buffer()
    shares = [torch.empty_like(gradients) for _ in range(dist.get_world_size())]
    gathered = dist.all_gather(shares, gradients, async_op=True).get_future()
    return gathered.then(lambda _: gradients.copy_(sum(shares[1:], shares[0]) / len(shares)))


class OrderedSums(Callback):
    """Adds the processes' gradients in order of rank.

    DDP's own order depends on its buckets, which it lays out anew after each start's first step. With three processes
    or more that changes the rounding, and so a resumed run's weights. A GPU's kernels round differently every time.
    """

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        model = trainer.strategy.model
        if isinstance(model, DistributedDataParallel) and trainer.world_size > 2 and module.device.type == "cpu":
            model.register_comm_hook(None, _mean_by_rank)
