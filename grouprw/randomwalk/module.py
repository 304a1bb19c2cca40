"""The trained method as a LightningModule."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from timm.optim import param_groups_layer_decay
from torch import Tensor, nn
from torch_geometric.data import Batch

from grouprw.data.batches import TrainingBatch
from grouprw.randomwalk.comparison import WalkComparison
from grouprw.randomwalk.encoder import PersonEncoder
from grouprw.randomwalk.matcher import GroupMatcher
from grouprw.randomwalk.neck import Neck
from grouprw.randomwalk.objective import group_losses, person_losses
from grouprw.randomwalk.settings import RandomWalkSettings
from grouprw.retrieval.contract import Descriptions, Needs, TrainedMethod


class RandomWalk(TrainedMethod):
    weights_mean = "odds that each person belongs"

    def __init__(self, settings: RandomWalkSettings, pretrained: bool) -> None:
        super().__init__()
        self.settings = settings
        self.needs = Needs(settings.encoder.size, settings.depth, settings.encoder.veil)
        self.encoder = PersonEncoder(settings.encoder, pretrained and settings.encoder.pretrained)
        shape = 1 + settings.encoder.parts, self.encoder.width
        self.neck, self.matcher = Neck(*shape, settings.encoder.whitening), GroupMatcher(settings.matcher, *shape)

    def describe(self, views: Batch) -> Tensor:
        return self.neck(self.encoder(views.crops, views.layout[:, 4]))[1]

    @torch.no_grad()
    def compare(self, queries: Descriptions, gallery: Descriptions) -> WalkComparison:
        return WalkComparison(self.matcher, queries, gallery, self.settings.matcher.shortlist)

    def start_training(self, identities: int, steps: int, seed: int) -> None:
        self.steps, self.seed = steps, seed
        shape = 1 + self.settings.encoder.parts, max(identities, 1), self.encoder.width
        self.classifier = nn.Parameter(0.01 * torch.randn(shape))
        if self.settings.encoder.compile:
            backbone = self.encoder.backbone
            for block in backbone.blocks if self.encoder.has_tokens else backbone.children():
                block.compile(dynamic=True)

    def training_step(self, batch: TrainingBatch) -> dict[str, Tensor]:
        self._reseed(1 + self.global_rank)
        parts = self.encoder(batch.crops, batch.layout[self.global_rank :: self.trainer.world_size, 4])
        self._reseed(0)  # from here on, every process computes the same
        with torch.autocast(self.device.type, enabled=False):
            standard, whitened = self.neck(self._everyone(parts.float(), len(batch.people)))
            losses, dropped = group_losses(whitened, self.matcher, batch, self.settings.loss)
            losses |= person_losses(standard, self.classifier, batch, self.settings.loss)
        logged = {f"loss/{name}": loss.detach() for name, loss in losses.items()}
        return {"loss": torch.stack(list(losses.values())).sum(), "walk/dropped": dropped, **logged}

    def configure_optimizers(self) -> Any:
        settings, backbone = self.settings.optimiser, self.encoder.backbone
        exempt: set[str] = getattr(backbone, "no_weight_decay", set)()
        groups = param_groups_layer_decay(backbone, settings.weight_decay, exempt, layer_decay=settings.layer_decay)
        for group in groups:
            group["lr"] = settings.lr * group.pop("lr_scale")
        head = [p for name, p in self.named_parameters() if p.requires_grad and not name.startswith("encoder.backbone")]
        groups.sort(key=lambda group: -group["lr"])
        optimiser = torch.optim.AdamW(
            [*groups, {"params": head, "lr": settings.head_lr, "weight_decay": 0}], fused=True
        )

        def rate(step: int) -> float:
            falling = (1 + math.cos(math.pi * step / self.steps)) / 2 if settings.schedule == "cosine" else 1
            return min((step + 1) / max(settings.warmup * self.steps, 1), falling)

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, rate)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def _reseed(self, stream: int) -> None:
        """Make randomness a function of the step, so that a resumed run has no random state to restore."""
        torch.manual_seed(int(np.random.SeedSequence([self.seed, self.global_step, stream]).generate_state(1)[0]))

    def _everyone(self, parts: Tensor, total: int) -> Tensor:
        """(N, P, D) from each process's interleaved share, with the gradients of a single process."""
        if self.trainer.world_size == 1:
            return parts
        padded = F.pad(parts, (0, 0, 0, 0, 0, math.ceil(total / self.trainer.world_size) - len(parts)))
        return self.trainer.strategy.all_gather(padded, sync_grads=True).transpose(0, 1).flatten(0, 1)[:total]
