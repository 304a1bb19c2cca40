"""A memory of earlier batches, which gives the matcher many more pairs than a small batch has."""

from collections import deque
from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from grouprw.models.losses.step import Step

type Remembered = dict[str, Tensor]
"""A batch's `features`, and the fields of a `TrainingBatch` that say who stands where in which group."""
FIELDS = ("layout", "people", "members", "groups", "places")


def remembered(step: Step) -> Remembered:
    return {"features": step.features.detach()} | {name: getattr(step.batch, name) for name in FIELDS}


def with_earlier(step: Step, memory: deque[Remembered]) -> Step:
    """`step` with the views in `memory` after its own. Those pass no gradient to the encoder."""
    if not memory:
        return step
    batches = [remembered(step) | {"features": step.features}]
    batches += [{name: tensor.to(step.features.device) for name, tensor in batch.items()} for batch in memory]
    widest, start = max(batch["members"].shape[1] for batch in batches), 0
    for batch in batches:
        members = F.pad(batch["members"], (0, widest - batch["members"].shape[1]), value=-1)
        batch["members"] = members + start * (members >= 0)
        start += len(batch["features"])
    features, layout, people, members, groups, places = (
        torch.cat([batch[name] for batch in batches]) for name in ("features", *FIELDS)
    )
    batch_of_all = step.batch._replace(layout=layout, people=people, members=members, groups=groups, places=places)
    return replace(step, features=features, batch=batch_of_all)
