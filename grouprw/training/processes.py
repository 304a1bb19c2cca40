"""What lets several processes compute the gradients of one, and what a Trainer may not do to them."""

import math

import torch
import torch.distributed as dist
import torch.nn.functional as F
from lightning.pytorch import LightningModule, Trainer
from lightning.pytorch.strategies import DDPStrategy, DeepSpeedStrategy, SingleDeviceStrategy
from torch import Tensor

from grouprw.errors import InputError
from grouprw.hardware import DTYPES
from grouprw.progress import say


def check_trainer(trainer: Trainer, testing: bool) -> None:
    """Refuse the arguments under which a result would be wrong."""
    strategy = trainer.strategy
    if isinstance(strategy, DeepSpeedStrategy) or not isinstance(strategy, SingleDeviceStrategy | DDPStrategy):
        raise InputError(
            f"trainer.strategy: {type(strategy).__name__} shards the weights, and every process needs all of them to"
            " score its share of the queries. Use ddp"
        )
    if trainer.precision not in DTYPES:
        raise InputError(
            f"trainer.precision: {trainer.precision} would also convert the neck and the matcher, whose scores hold"
            f" only in 32 bits. Use {', '.join(DTYPES)}"
        )
    whole = isinstance(trainer.limit_test_batches, float) and trainer.limit_test_batches == 1
    if testing and not whole and not trainer.fast_dev_run:  # type: ignore[attr-defined]
        raise InputError(
            "trainer.limit_test_batches would leave views out of the gallery, which makes every figure too high. To"
            " try the code quickly, use trainer.fast_dev_run"
        )


def everyone(parts: Tensor, total: int, trainer: Trainer) -> Tensor:
    """(N, P, D) from each process's interleaved share, with the gradients of a single process."""
    if trainer.world_size == 1:
        return parts
    padded = F.pad(parts, (0, 0, 0, 0, 0, math.ceil(total / trainer.world_size) - len(parts))).contiguous()
    shares = [torch.empty_like(padded) for _ in range(trainer.world_size)]
    dist.all_gather(shares, padded.detach())
    # Every process computes the same loss, so each has the whole gradient of its own share. DDP will average them.
    shares[trainer.global_rank] = padded
    if padded.requires_grad:
        padded.register_hook(lambda gradient: gradient * trainer.world_size)
    return torch.stack(shares, 1).flatten(0, 1)[:total]


class UnusedParameters:
    """Those that the first step's loss does not depend on. Several processes would wait for their gradients."""

    def __init__(self) -> None:
        self.unused: list[Tensor] | None = None

    def reached_by(self, loss: Tensor, model: LightningModule) -> Tensor:
        """The loss, giving each of them a gradient of zero where there are several processes."""
        if self.unused is None:
            if not loss.requires_grad:
                raise InputError("model.loss: the loss depends on no weight of the encoder or the matcher")
            used = _leaves(loss)
            self.unused = [each for each in model.parameters() if each.requires_grad and each not in used]
            matcher = {each for each in model.get_submodule("matcher").parameters() if each.requires_grad}
            if matcher and not matcher & used:
                say("The loss does not depend on the matcher, whose weights will stay as they are")
        if model.trainer.world_size == 1 or not self.unused:
            return loss
        return loss + 0 * torch.stack([each.sum() for each in self.unused]).sum()


def _leaves(loss: Tensor) -> set[object]:
    visited, waiting = set(), [loss.grad_fn]
    while waiting:
        if (node := waiting.pop()) is not None and node not in visited:
            visited.add(node)
            waiting += [following for following, _ in node.next_functions]
    return {getattr(node, "variable", None) for node in visited}
