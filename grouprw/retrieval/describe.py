"""Describing views: each once, split among the processes."""

from collections.abc import Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from grouprw.data.crops import crop_batches, layout_of
from grouprw.data.view import View
from grouprw.hardware import Precision, autocast, gather, my_share
from grouprw.progress import progress
from grouprw.retrieval.contract import Descriptions, Method, Needs
from grouprw.scene.depth import add_depth

BATCH_PIXELS = {"cpu": 2**19, "cuda": 2**23}
"""A CPU is fastest while a batch's activations stay in its caches, and a GPU when it is full."""


def prepare(views: Sequence[View], needs: Needs, device: torch.device) -> list[View]:
    """Verified views as a method needs them."""
    return add_depth([view.as_one() for view in views] if needs.whole_view else views, needs.depth, device)


def _describe(method: Method, views: Sequence[View]) -> Iterator[tuple[int, Tensor]]:
    size = method.needs.crop_size
    people = max(BATCH_PIXELS.get(method.device.type, BATCH_PIXELS["cpu"]) // (size[0] * size[1]), 1)
    for positions, batch in crop_batches(views, size, method.needs.veil, people):
        features = method.describe(batch.to(method.device)).float().cpu()
        for position, own in zip(positions, features.split([len(views[p]) for p in positions]), strict=True):
            yield position, own.clone()  # a slice would take its whole batch along to the other processes


@torch.no_grad()
def features_of(method: Method, views: Sequence[View], precision: Precision) -> list[Tensor]:
    """(n, P, D) on the CPU for each prepared view."""
    mine = my_share(views)
    with autocast(method.device, precision):
        features = dict(progress(_describe(method, mine), "Describing views", len(mine)))
    return gather([features[position] for position in range(len(mine))])


def assemble(views: Sequence[View], features: Sequence[Tensor], device: torch.device) -> Descriptions:
    return Descriptions(
        torch.cat(list(features)).to(device),
        torch.cat([torch.from_numpy(layout_of(view)) for view in views]).to(device),
        torch.tensor([len(view) for view in views], device=device),
    )


def centre_cameras(described: Descriptions, cameras: Sequence[str]) -> Descriptions:
    """Subtract from each person the mean of their camera, which needs no identities."""
    numbers = {camera: number for number, camera in enumerate(sorted(set(cameras)))}
    camera = described.sizes.new_tensor([numbers[name] for name in cameras])[described.owners]
    features = described.features.clone()
    for number in numbers.values():
        own = features[camera == number]
        # A camera that saw one person would centre them to nothing.
        features[camera == number] -= (own if len(own) > 1 else described.features).mean(0)
    return Descriptions(F.normalize(features, dim=-1, out=features), described.layout, described.sizes)
