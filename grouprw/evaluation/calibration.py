"""The probability that two views show one group, calibrated against the people of the gallery at hand."""

import torch
from torch import Tensor
from torch_geometric.utils import scatter

from grouprw.models.descriptions import Descriptions
from grouprw.models.matchers.cohort import CohortMatcher
from grouprw.models.matchers.comparison import Comparison

EVIDENCE = {"level": 0.71, "chance": 0.93, "rivals": 0.18, "ceiling": 1.42, "doubt": 0.9, "apart": 0.65}
SLOPE, INTERCEPT = 16.4, -11.55
"""The log-odds are SLOPE x evidence + INTERCEPT, for every encoder and every camera."""
GALLERY, MANY_VIEWS = 0.45, 50
"""They are lower by GALLERY x log(k) in a gallery of k times MANY_VIEWS, which gives chance more tries."""
LEAST_VIEWS = 5
ALIKE = 0.98
"""People whose mean cosine is higher are the same picture to the encoder."""
TOO_FEW = f"the gallery has fewer than {LEAST_VIEWS} other views that show people, too few to judge a likeness by"
BLANK = "its boxes are blank"
ALL_ALIKE = "its people cannot be told from each other"


def evidence_of(queries: Descriptions, gallery: Descriptions, kept: Tensor, columns: Tensor) -> Tensor:
    """(Q, K) for the gallery views at `columns` (Q, K). `kept` (Q, G) marks each query's gallery."""
    rows = torch.arange(len(queries), device=columns.device)
    comparison = Comparison(CohortMatcher(**EVIDENCE), queries, gallery, len(gallery)).narrowed(rows, kept)
    return comparison.scores_of(rows.repeat_interleave(columns.shape[1]), columns.flatten()).view(columns.shape)


def probabilities_of(evidence: Tensor, views: Tensor) -> Tensor:
    """(Q, K) from `evidence` (Q, K) in the matcher's order, among as many `views` (Q,).

    No view is believed more than one that the matcher has put before it.
    """
    crowding = GALLERY * (views / MANY_VIEWS).clamp(min=1).log()
    return (SLOPE * evidence + INTERCEPT - crowding[:, None]).sigmoid().cummin(1).values


def reasons_for_none(queries: Descriptions, gallery: Descriptions, kept: Tensor) -> list[str | None]:
    """For each query, why the evidence cannot support a probability, or None if it can."""
    shown, in_gallery = (scatter(side.shown.float(), side.owners, dim_size=len(side)) for side in (queries, gallery))
    length = scatter(queries.features, queries.owners, dim_size=len(queries)).square().sum(2).mean(1)
    alike = (shown > 1) & (length - shown > ALIKE * shown * (shown - 1))
    faults = torch.stack([shown == 0, alike, (kept & (in_gallery > 0)).sum(1) < LEAST_VIEWS], 1).tolist()
    return [(BLANK, ALL_ALIKE, TOO_FEW)[found.index(True)] if any(found) else None for found in faults]
