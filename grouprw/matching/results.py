"""What a match returns."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from grouprw.data.view import View
from grouprw.matching.page import write_page
from grouprw.retrieval.contract import Explanation, Method
from grouprw.spreadsheet import write_csv

HEADER = ["query", "query_group", "rank", "gallery", "gallery_group", "score", "probability", "people", "left_out"]


@dataclass(frozen=True)
class Match:
    """One gallery view for one query. People are numbered from 0, left to right, as `View.boxes` lists them."""

    query: View
    gallery: View
    rank: int
    score: float
    probability: float | None
    """That the two show one group. None without a calibrated checkpoint."""
    explanation: Explanation

    @property
    def people(self) -> list[tuple[int, int, float]]:
        """Who is who: a person of the query, a person of the gallery view, and how sure the method is."""
        matches = self.explanation.matches
        return [(int(i), int(j), float(matches[i, j])) for i, j in zip(*matches.nonzero(), strict=True)]

    @property
    def left_out(self) -> tuple[list[int], list[int]]:
        """The people of the query, and of the gallery view, who have no counterpart."""
        matches = self.explanation.matches
        return np.flatnonzero(~matches.any(1)).tolist(), np.flatnonzero(~matches.any(0)).tolist()


@dataclass(frozen=True)
class Ranking:
    query: View
    matches: list[Match]
    """Best first."""

    @property
    def found(self) -> bool | None:
        """Whether the gallery probably holds this group. None without a calibrated checkpoint."""
        if not self.matches:
            return False
        return None if (best := self.matches[0].probability) is None else best >= 0.5


@dataclass(frozen=True)
class Matches:
    rankings: list[Ranking]
    """One for each usable query."""
    skipped: list[str]
    """Each picture that could not be used, and why."""
    method: Method

    def __str__(self) -> str:
        lines = []
        for ranking in self.rankings:
            lines.append(ranking.query.title + (": no match in the gallery" if ranking.found is False else ""))
            for match in ranking.matches:
                odds = "" if match.probability is None else f"  {match.probability:4.0%}"
                lines.append(f"  {match.rank}. {match.score:7.2f}{odds}  {match.gallery.title}")
        return "\n".join(lines + [f"Skipped {reason}" for reason in self.skipped])

    def __repr__(self) -> str:
        return str(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write matches.csv and a self-contained index.html. In both, people are numbered from 1."""
        rows = [_row(match) for ranking in self.rankings for match in ranking.matches]
        write_csv(Path(folder) / "matches.csv", HEADER, rows)
        write_page(Path(folder) / "index.html", self)


def _row(match: Match) -> list[object]:
    ours, theirs = match.left_out
    return [
        *(str(match.query.image), match.query.group, match.rank, str(match.gallery.image), match.gallery.group),
        round(match.score, 4),
        "" if match.probability is None else round(match.probability, 4),
        " ".join(f"q{i + 1}=g{j + 1}({sure:.2f})" for i, j, sure in match.people),
        " ".join([f"q{i + 1}" for i in ours] + [f"g{j + 1}" for j in theirs]),
    ]
