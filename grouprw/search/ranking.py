"""One query's matches."""

from dataclasses import dataclass

import numpy as np

from grouprw.data.view import View
from grouprw.evaluation.answers import BELIEVED
from grouprw.models.matchers.explanation import Explanation


@dataclass(frozen=True)
class Match:
    """One gallery view for one query. People are numbered from 0, left to right, as `View.boxes` lists them."""

    query: View
    gallery: View
    rank: int
    score: float
    probability: float | None
    """That the two show one group. None where the evidence cannot support one, as `Ranking.reason` says."""
    explanation: Explanation | None
    """None for a matcher that does not say who is who."""

    @property
    def people(self) -> list[tuple[int, int, float]]:
        """Who is who: a person of the query, a person of the gallery view, and how sure the matcher is."""
        if self.explanation is None:
            return []
        matches = self.explanation.matches
        return [(int(i), int(j), float(matches[i, j])) for i, j in zip(*matches.nonzero(), strict=True)]

    @property
    def left_out(self) -> tuple[list[int], list[int]]:
        """The people of the query, and of the gallery view, who have no counterpart."""
        if self.explanation is None:
            return [], []
        matches = self.explanation.matches
        return np.flatnonzero(~matches.any(1)).tolist(), np.flatnonzero(~matches.any(0)).tolist()


@dataclass(frozen=True)
class Ranking:
    query: View
    matches: list[Match]
    """Best first."""
    reason: str | None
    """Why the matches have no probability, if they have none."""

    @property
    def found(self) -> bool | None:
        """Whether the gallery probably holds this group. None where there is no probability."""
        if not self.matches:
            return False
        return None if (best := self.matches[0].probability) is None else best >= BELIEVED
