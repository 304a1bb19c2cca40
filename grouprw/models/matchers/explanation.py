"""Why a pair of views scored as it did."""

from typing import NamedTuple

import numpy as np


class Candidates(NamedTuple):
    """The subgraphs of a query that a matcher weighed."""

    members: np.ndarray
    """(C, n) booleans."""
    affinity: np.ndarray
    """(C,) mean affinity with the gallery view."""
    probability: np.ndarray
    """(C,) that each is the group."""


class Weights(NamedTuple):
    """How much each person counted, from 0 to 1."""

    query: np.ndarray
    """(n,)"""
    gallery: np.ndarray
    """(m,)"""
    meaning: str
    """What the weights are, as a caption."""


class Explanation(NamedTuple):
    matches: np.ndarray
    """(n, m): from 0 to 1, how sure the matcher is of each match that it made, and 0 elsewhere."""
    weights: Weights | None = None
    candidates: Candidates | None = None
