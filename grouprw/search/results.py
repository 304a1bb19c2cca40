"""What a match returns."""

import os
from dataclasses import dataclass

from grouprw.perception.settings import DepthSettings
from grouprw.search.page import write_page
from grouprw.search.ranking import Match, Ranking
from grouprw.spreadsheet import csv_bytes
from grouprw.storage import together, user_path

HEADER = [
    "query",
    "query_group",
    "rank",
    "gallery",
    "gallery_group",
    "score",
    "probability",
    "people",
    "left_out",
    "reason",
]


@dataclass(frozen=True)
class Matches:
    rankings: list[Ranking]
    """One for each usable query."""
    skipped: list[str]
    """Each picture that could not be used, and why."""
    notes: list[str]
    """What a file of labels held that was not used."""
    depth: DepthSettings

    def __str__(self) -> str:
        lines = []
        for ranking in self.rankings:
            verdict = {True: "", False: ": no match in the gallery", None: f": not found, since {ranking.reason}"}
            lines.append(ranking.query.title + verdict[ranking.found])
            for match in ranking.matches:
                probability = "" if match.probability is None else f"  {match.probability:4.0%}"
                lines.append(f"  {match.rank}. {match.score:7.2f}{probability}  {match.gallery.title}")
        return "\n".join(lines + [f"Skipped {reason}" for reason in self.skipped] + self.notes)

    def __repr__(self) -> str:
        return str(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write matches.csv and a self-contained index.html, both or neither. In them, people are numbered from 1."""
        rows = [[*_row(match), ranking.reason or ""] for ranking in self.rankings for match in ranking.matches]
        with together([user_path(folder) / name for name in ("matches.csv", "index.html")]) as (table, page):
            table.write(csv_bytes(HEADER, rows))
            write_page(page, self.rankings, self.skipped, self.depth)


def _row(match: Match) -> list[object]:
    query, gallery = match.left_out
    return [
        *(str(match.query.image), match.query.group, match.rank, str(match.gallery.image), match.gallery.group),
        round(match.score, 4),
        "" if match.probability is None else round(match.probability, 4),
        " ".join(f"q{i + 1}=g{j + 1}({sure:.2f})" for i, j, sure in match.people),
        " ".join([f"q{i + 1}" for i in query] + [f"g{j + 1}" for j in gallery]),
    ]
