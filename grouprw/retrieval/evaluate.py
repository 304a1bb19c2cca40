"""Testing a method on a task: the one path from prepared views to metrics."""

import math
import time
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from grouprw.hardware import Precision, gather, my_share
from grouprw.progress import progress
from grouprw.retrieval.contract import Comparison, Descriptions, Method
from grouprw.retrieval.describe import assemble, centre_cameras, features_of
from grouprw.retrieval.metrics import RANKS, MemberFScore, Retrieval, rank_queries
from grouprw.retrieval.protocol import Task

TOP = 5


class QueryResult(NamedTuple):
    first_hit: int
    """From 1, or 0 where the gallery holds no match."""
    average_precision: float
    top: list[int]
    """Columns of the best gallery views."""
    top_scores: list[float]
    top_right: list[bool]
    best_wrong: float
    """The top score had the query's group been absent."""


@dataclass(frozen=True)
class Results:
    """What metrics.json, the dashboards, calibration and the figures are made from."""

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


def evaluate(method: Method, task: Task, precision: Precision, centre: bool = False) -> Results:
    """Every process calls this together, does its share of the work and gets the whole result."""
    start = time.perf_counter()
    described = assemble(task.views, features_of(method, task.views, precision), method.device)
    if centre:
        described = centre_cameras(described, [view.camera for view in task.views])
    seconds = time.perf_counter() - start
    results = score(method, task, described)
    results.seconds["describe"] = seconds
    return results


@torch.no_grad()
def score(method: Method, task: Task, described: Descriptions) -> Results:
    """Rank the gallery for every query, a block at a time, so that no Q x G matrix is held."""
    start, device = time.perf_counter(), method.device
    queries, gallery = described.select(task.queries.to(device)), described.select(task.gallery.to(device))
    comparison = method.compare(queries, gallery)
    retrieval, mine = Retrieval().to(device), []
    rows = torch.tensor(my_share(range(len(queries))), dtype=torch.long, device=device)
    retrieval.update(rows[:0], rows[:0].float())  # a process with no queries still takes part in the sum
    for block in progress(list(queries.blocks(rows, gallery)) if len(rows) else [], "Scoring"):
        scores, (right, ignored) = comparison.scores(block), task.judge(block)
        if not scores.isfinite().all():
            raise FloatingPointError("the method gave a score that is not finite")
        first_hit, average_precision = rank_queries(scores, right, ignored)
        retrieval.update(first_hit, average_precision)
        mine += _summarise(scores, right, ignored, first_hit, average_precision)
    cmc, mean_ap = retrieval.compute()
    f_score = None if method.needs.whole_view else _f_score(comparison, task, device)
    seconds = {"score": time.perf_counter() - start}
    return Results(task, comparison, gather(mine), cmc.tolist(), float(mean_ap), f_score, seconds)


def _summarise(
    scores: Tensor, right: Tensor, ignored: Tensor, first_hit: Tensor, average_precision: Tensor
) -> list[QueryResult]:
    scores = scores.masked_fill(ignored, -torch.inf)
    values, top = scores.topk(min(TOP, scores.shape[1]))
    best_wrong = scores.masked_fill(right, -torch.inf).amax(1)
    columns = first_hit, average_precision, top, values, right.gather(1, top), values.isfinite().sum(1), best_wrong
    return [
        QueryResult(hit, precision, best[:shown], best_scores[:shown], marks[:shown], wrong)
        for hit, precision, best, best_scores, marks, shown, wrong in zip(*(c.tolist() for c in columns), strict=True)
    ]


def _f_score(comparison: Comparison, task: Task, device: torch.device) -> float | None:
    metric, entries = MemberFScore().to(device), [np.zeros((3, 0), bool)]
    pairs = task.true_pairs[list(my_share(range(len(task.true_pairs))))]
    explanations = comparison.explain(*pairs.to(device).unbind(1))
    for query, gallery, explanation in zip(
        task.queries[pairs[:, 0]].tolist(), task.gallery[pairs[:, 1]].tolist(), explanations, strict=True
    ):
        ours, theirs = np.array(task.views[query].people)[:, None], np.array(task.views[gallery].people)
        judged = (ours != "") | (theirs != "")
        entries.append(np.stack([explanation.matches > 0, (ours == theirs) & judged, judged]).reshape(3, -1))
    metric.update(*torch.from_numpy(np.concatenate(entries, 1)).to(device))
    value = float(metric.compute())
    return None if math.isnan(value) else value
