"""What is known of a person besides their look: where they stand, and what the walk has found near them."""

import torch
from torch import Tensor

from grouprw.models.masks import FAR, mean_where
from grouprw.models.matchers.randomwalk.graphs import Graphs
from grouprw.models.matchers.randomwalk.walk import Walked

PLACE_CUES, WALK_CUES = 11, 4
MOST_BONUS = 3
"""In log-odds: the most that cues add to a match or to a pair of views, or take from it."""


def cues_of(graphs: Graphs, membership: Tensor, walked: Walked | None = None) -> Tensor:
    """(B, n, PLACE_CUES), and WALK_CUES more after a walk across. Most lie between -1 and 1."""
    gaps, others = graphs.gaps.movedim(-1, 0), graphs.others
    nearest = gaps.masked_fill(~others, FAR).amin(-1) * others.any(-1)
    of_the_view = nearest.masked_fill(~graphs.mask, FAR).amin(-1), mean_where(nearest, graphs.mask)
    spacings = nearest, mean_where(gaps, others), *(each[..., None].expand_as(nearest) for each in of_the_view)
    depths, acrosses = torch.stack(spacings, -1)
    size = graphs.mask.sum(1, keepdim=True).expand_as(membership)
    cues = [torch.stack([membership, 2 / size, (size <= 2).float()], -1), (10 * depths).log1p(), acrosses.log1p()]
    if walked is not None:
        deep, wide = walked.gaps.unbind(-1)
        support = 1.5 - 2 / (1 + walked.company), walked.neighbours  # each is 0.5 in a middling case
        cues.append(torch.stack([(10 * deep).log1p(), wide.log1p(), *support], -1))
    return 2 * torch.cat(cues, -1) - 1


def bounded(bonus: Tensor) -> Tensor:
    """So that on a layout unlike any in training, appearance still wins."""
    return MOST_BONUS * (bonus / MOST_BONUS).tanh()
