"""Testing a matcher on a task: the one path from described views to metrics."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from grouprw.evaluation.metrics import RANKS, MemberFScore, Retrieval, rank_queries
from grouprw.evaluation.protocol import Task
from grouprw.hardware import gather, my_share
from grouprw.models.descriptions import Descriptions
from grouprw.models.matchers.comparison import Comparison, compare
from grouprw.progress import progress

TOP = 5


class QueryResult(NamedTuple):
    first_hit: int
    """From 1, or 0 where the gallery holds no match."""
    average_precision: float
    top: list[int]
    """Columns of the best gallery views."""
    top_scores: list[float]
    top_right: list[bool]


@dataclass(frozen=True)
class Results:
    """What metrics.json, the dashboards and the figures are made from."""

    task: Task
    comparison: Comparison
    queries: list[QueryResult]
    cmc: list[float]
    mean_ap: float
    f_score: float | None
    seconds: dict[str, float]

    @property
    def metrics(self) -> dict[str, float | None]:
        return {f"rank{rank}": self.cmc[rank - 1] for rank in RANKS} | {"mAP": self.mean_ap, "f_score": self.f_score}


@torch.no_grad()
def score(matcher: nn.Module, shortlist: int, task: Task, described: Descriptions) -> Results:
    """Rank the gallery for every query, a block at a time, so that no Q x G matrix is held.

    Every process calls this together, does its share of the work and gets the whole result.
    """
    start, device = time.perf_counter(), described.features.device
    queries, gallery = described.select(task.queries.to(device)), described.select(task.gallery.to(device))
    comparison = compare(matcher, queries, gallery, shortlist)
    retrieval, mine = Retrieval().to(device), []
    rows = torch.tensor(my_share(range(len(queries))), dtype=torch.long, device=device)
    retrieval.update(rows[:0], rows[:0].float())  # a process with no queries still takes part in the sum
    for block in progress(list(queries.blocks(rows, gallery)) if len(rows) else [], "Scoring"):
        scores, (right, ignored) = comparison.scores(block), task.judge(block)
        first_hit, average_precision = rank_queries(scores, right, ignored)
        retrieval.update(first_hit, average_precision)
        mine += _summarise(scores, right, ignored, first_hit, average_precision)
    cmc, mean_ap = retrieval.compute()
    f_score = _f_score(comparison, task, device) if comparison.explains else None
    seconds = {"score": time.perf_counter() - start}
    return Results(task, comparison, gather(mine), cmc.tolist(), float(mean_ap), f_score, seconds)


def _summarise(
    scores: Tensor, right: Tensor, ignored: Tensor, first_hit: Tensor, average_precision: Tensor
) -> list[QueryResult]:
    scores = scores.masked_fill(ignored, -torch.inf)
    values, top = scores.topk(min(TOP, scores.shape[1]))
    columns = first_hit, average_precision, top, values, right.gather(1, top), values.isfinite().sum(1)
    return [
        QueryResult(hit, precision, best[:shown], best_scores[:shown], marks[:shown])
        for hit, precision, best, best_scores, marks, shown in zip(*(c.tolist() for c in columns), strict=True)
    ]


def _f_score(comparison: Comparison, task: Task, device: torch.device) -> float | None:
    metric, entries = MemberFScore().to(device), [np.zeros((3, 0), bool)]
    pairs = task.true_pairs[list(my_share(range(len(task.true_pairs))))]
    explanations = comparison.explain(*pairs.to(device).unbind(1))
    for query, gallery, explanation in zip(
        task.queries[pairs[:, 0]].tolist(), task.gallery[pairs[:, 1]].tolist(), explanations, strict=True
    ):
        first, second = np.array(task.views[query].people)[:, None], np.array(task.views[gallery].people)
        judged = (first != "") | (second != "")
        entries.append(np.stack([explanation.matches > 0, (first == second) & judged, judged]).reshape(3, -1))
    metric.update(*torch.from_numpy(np.concatenate(entries, 1)).to(device))
    value = float(metric.compute())
    return None if math.isnan(value) else value
