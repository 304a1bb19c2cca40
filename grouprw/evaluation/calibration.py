"""From a score to the probability that two views show one group."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize
from scipy.special import expit

from grouprw.evaluation.evaluate import Results


class Calibration(NamedTuple):
    """slope * score + intercept is the log of the likelihood ratio, same group over different groups."""

    slope: float
    intercept: float

    def probability(self, scores: ArrayLike, gallery: int) -> np.ndarray:
        """Each of the `gallery` views starts with odds of 1 to `gallery`, so a larger one needs a higher score."""
        return np.asarray(expit(self.slope * np.asarray(scores) + self.intercept - np.log(gallery)))


def calibrate(results: Results) -> Calibration | None:
    """Platt scaling on each query's best views, where decisions are made. None if the scores tell nothing."""
    scores = np.concatenate([query.top_scores for query in results.queries])
    right = np.concatenate([query.top_right for query in results.queries]).astype(bool)
    if right.all() or not right.any():
        return None
    targets = np.where(right, (right.sum() + 1) / (right.sum() + 2), 1 / ((~right).sum() + 2))

    def loss(line: np.ndarray) -> float:
        logits = line[0] * scores + line[1]
        return float(np.mean(np.logaddexp(0, logits) - targets * logits))

    slope, intercept = minimize(loss, [0.0, 0.0]).x
    task = results.task
    prior = len(task.true_pairs) / (len(task.queries) * len(task.gallery) - len(task.true_pairs))
    return Calibration(float(slope), float(intercept - np.log(prior))) if slope > 0 else None


def open_set(results: Results, calibration: Calibration) -> dict[str, float]:
    """In percent of queries: a right view is first and believed; with the group taken out, no view is believed."""
    queries, gallery = [query for query in results.queries if query.first_hit], len(results.task.gallery)
    believed = calibration.probability([query.top_scores[0] for query in queries], gallery) >= 0.5
    fooled = calibration.probability([query.best_wrong for query in queries], gallery) >= 0.5
    found = believed & [query.first_hit == 1 for query in queries]
    return {"present_found": 100 * float(found.mean()), "absent_rejected": 100 * float(1 - fooled.mean())}
