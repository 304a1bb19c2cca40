"""The training losses of one global batch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from grouprw.data.batches import TrainingBatch
from grouprw.randomwalk.graphs import Graphs
from grouprw.randomwalk.losses import balanced_logistic_loss, circle_loss, identity_loss, label_pairs, triplet_loss
from grouprw.randomwalk.matcher import GroupMatcher
from grouprw.randomwalk.settings import LossSettings

LOGIT_RANGE = 4
"""A score of this many log-odds becomes a similarity of 0.73 for the circle loss."""


def person_losses(parts: Tensor, prototypes: Tensor, batch: TrainingBatch, settings: LossSettings) -> dict[str, Tensor]:
    """Weighted losses on `parts` (N, P, D). They are 0 where nobody is labelled."""
    similarity = parts.flatten(1) @ parts.flatten(1).T / parts.shape[1]
    return {
        "identity": settings.identity * identity_loss(parts, prototypes, batch.people),
        "triplet": settings.triplet * triplet_loss(similarity, *label_pairs(batch.people)),
    }


def blur(parts: Tensor, noise: float) -> Tensor:
    """Add a random blend of the batch's people to each of `parts` (N, P, D).

    An encoder errs along the directions in which people differ, so this looks like its error on strangers.
    """
    blend = torch.randn(len(parts), len(parts), device=parts.device) / len(parts) ** 0.5
    return F.normalize(parts + noise * (blend @ parts.detach().flatten(1)).view_as(parts), dim=-1)


def group_losses(
    parts: Tensor, matcher: GroupMatcher, batch: TrainingBatch, settings: LossSettings
) -> tuple[dict[str, Tensor], Tensor]:
    """Weighted losses on every pair of the batch's views, and how many people the walk drops in true pairs."""
    parts = blur(parts.detach().lerp(parts, settings.feedback), settings.noise)
    similarity, views = matcher.similarity(parts, parts), len(batch.members)
    graphs = Graphs(matcher.embed(parts)[batch.members], batch.layout[batch.members], batch.members >= 0)
    first, second = torch.triu_indices(views, views, 1, device=parts.device)
    ours, theirs = graphs.take(first), graphs.take(second)
    verdict = matcher(ours, theirs, similarity[batch.members[first, :, None], batch.members[second, None]])
    scores = parts.new_zeros(views, views).index_put((first, second), verdict.score)
    scores, (positive, negative) = scores + scores.T, label_pairs(batch.groups)
    if settings.group == "circle":
        group = circle_loss((scores / LOGIT_RANGE).sigmoid(), positive, negative, settings.scale, settings.margin)
    else:
        group = balanced_logistic_loss(scores, positive, negative)
    correspondence = balanced_logistic_loss(matcher.affinity(similarity), *label_pairs(batch.people))
    dropped = (ours.present.sum(1) - verdict.memberships[0].detach().sum(1)) * positive[first, second]
    losses = {settings.group: group, "correspondence": settings.correspondence * correspondence}
    return losses, 2 * dropped.sum() / positive.sum()
