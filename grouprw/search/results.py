"""What a match returns."""

import os
from collections import Counter
from dataclasses import dataclass

from grouprw.evaluation.answers import BELIEVED
from grouprw.search.page.content import Clock, Content, Entry, Pair, counted
from grouprw.search.page.writing import page_in
from grouprw.search.ranking import Match, Ranking
from grouprw.spreadsheet import csv_bytes
from grouprw.storage import user_path, write_together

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
    "query_box",
    "gallery_box",
    "query_frame",
    "gallery_frame",
]


@dataclass(frozen=True)
class Matches:
    rankings: list[Ranking]
    """One for each usable query."""
    skipped: list[str]
    """Each picture that could not be used, and why."""
    notes: list[str]
    """What a file of labels, a picture or a video held that was not used."""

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
        """Write matches.csv and index.html, both or neither. In them, people are numbered from 1."""
        rows = [_row(match, ranking.reason) for ranking in self.rankings for match in ranking.matches]
        paths = [user_path(folder) / name for name in ("matches.csv", "index.html")]
        with page_in(paths[1], self._content()) as page:
            write_together({paths[0]: csv_bytes(HEADER, rows), paths[1]: page})

    def _content(self) -> Content:
        answers = Counter(ranking.found for ranking in self.rankings)
        summary = [
            f"The gallery probably holds {answers[True]:,} of {counted(len(self.rankings), 'query', 'queries')}."
        ]
        summary += [f"For {answers[None]:,}, the evidence cannot support a probability."] * bool(answers[None])
        content = Content("Matches", summary, self.skipped + self.notes, list(map(_entry, self.rankings)), {})
        ends = sorted((view.seconds[1], view.camera) for view in content.views if view.seconds)
        return content._replace(clocks={camera: Clock(seconds) for seconds, camera in ends})


def _entry(ranking: Ranking) -> Entry:
    pairs = [
        Pair(
            each.query,
            each.gallery,
            each.probability,
            each.score,
            (each.probability or 0) >= BELIEVED,
            each.explanation,
        )
        for each in ranking.matches
    ]
    verdicts = {
        True: "The gallery probably holds this group.",
        False: "No match in the gallery." + " This view comes closest." * bool(pairs),
        None: f"Not found. There is no probability, since {ranking.reason}. The scores only rank the gallery.",
    }
    views = [ranking.query, *(pair.second for pair in pairs if pair.believed)]
    return Entry(ranking.query.title, verdicts[ranking.found], views, pairs[:1], pairs[1:])


def _row(match: Match, reason: str | None) -> list[object]:
    (query, gallery), sides = match.left_out, (match.query, match.gallery)
    return [
        *(str(match.query.image), match.query.group, match.rank, str(match.gallery.image), match.gallery.group),
        round(match.score, 4),
        "" if match.probability is None else round(match.probability, 4),
        " ".join(f"q{i + 1}=g{j + 1}({sure:.2f})" for i, j, sure in match.people),
        " ".join([f"q{i + 1}" for i in query] + [f"g{j + 1}" for j in gallery]),
        reason or "",
        *(" ".join(f"{edge:.0f}" for edge in view.outline) for view in sides),
        *(view.still.frame if view.still else "" for view in sides),
    ]
