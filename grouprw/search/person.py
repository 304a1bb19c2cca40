"""Searching a gallery for one person of a view, with their companions for context."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.evaluation.person_search import person_scores
from grouprw.search.described import Described
from grouprw.search.page.content import Content, Entry, Pair, counted
from grouprw.search.page.writing import page_in
from grouprw.spreadsheet import csv_bytes
from grouprw.storage import user_path, write_together

HEADER = [
    *("query", "query_group", "query_person", "query_box", "rank"),
    *("gallery", "gallery_group", "gallery_person", "gallery_box", "gallery_frame", "score", "from_companions"),
]
LEGEND = "The two who are compared are in colour, and their companions are grey."
NO_PROBABILITY = "The scores only rank the gallery's people. They do not say that this person is among them."


@dataclass(frozen=True)
class Person:
    view: View
    number: int
    """From 0, left to right, as `View.boxes` lists them."""

    @property
    def box(self) -> tuple[float, ...]:
        return self.view.members[self.number].box

    def __str__(self) -> str:
        return f"person {self.number + 1} of {self.view.title}"


@dataclass(frozen=True)
class PersonMatch:
    person: Person
    score: float
    """In standard deviations of the gallery's people."""
    from_companions: float
    """The part of the score that comes from the companions."""


@dataclass(frozen=True)
class PersonMatches:
    rankings: dict[Person, list[PersonMatch]]
    """For each person who was sought, the best first."""
    notes: list[str]
    """What could not be used, and why."""

    def __str__(self) -> str:
        lines = []
        for sought, matches in self.rankings.items():
            lines += [str(sought), *(f"  {n}. {each.score:6.2f}  {each.person}" for n, each in enumerate(matches, 1))]
        return "\n".join(lines + self.notes)

    def __repr__(self) -> str:
        return str(self)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write people.csv and people.html, both or neither. In them, people are numbered from 1."""
        entries = [_entry(*ranking) for ranking in self.rankings.items()]
        summary = [f"The gallery was searched for {counted(len(entries), 'person', 'people')}.", NO_PROBABILITY]
        table, html = (user_path(folder) / f"people.{kind}" for kind in ("csv", "html"))
        if table.exists() != html.exists():
            raise InputError(f"{table.parent} already holds a people.csv or people.html from something else")
        with page_in(html, Content("People", summary, self.notes, entries, {}, LEGEND)) as page:
            write_together({table: csv_bytes(HEADER, self._rows()), html: page})

    def _rows(self) -> Iterator[list[object]]:
        for sought, matches in self.rankings.items():
            for rank, match in enumerate(matches, 1):
                frame = still.frame if (still := match.person.view.still) else ""
                numbers = round(match.score, 4), round(match.from_companions, 4)
                yield [*_cells(sought), rank, *_cells(match.person), frame, *numbers]


def _cells(person: Person) -> list[object]:
    return [str(person.view.image), person.view.group, person.number + 1, " ".join(f"{x:.0f}" for x in person.box)]


def _entry(sought: Person, matches: Sequence[PersonMatch]) -> Entry:
    def pair(match: PersonMatch) -> Pair:
        return Pair(
            sought.view, match.person.view, None, match.score, False, None, (sought.number, match.person.number)
        )

    pairs = list(map(pair, matches))
    verdict = "This person comes closest." if pairs else "The gallery holds no other view."
    return Entry(f"P{str(sought)[1:]}", verdict, [sought.view], pairs[:1], pairs[1:])


def sought_in(views: Sequence[View], number: int | None, at: Sequence[float] | None) -> list[tuple[int, int]]:
    """The places of the views and of their people who are asked for: by `number`, by a point, or else everyone."""
    people = [(row, place) for row, view in enumerate(views) for place in range(len(view))]
    if number is None and at is None:
        return people
    if number is not None and at is not None:
        raise InputError("give the person by their number or by a point, and not both")
    if len({(view.image, view.still and view.still.frame) for view in views}) > 1:
        raise InputError("a number or a point names someone in one picture, and the query has several")
    people.sort(key=lambda each: views[each[0]].members[each[1]].box)
    boxes = np.array([views[row].members[place].box for row, place in people])
    if number is not None and 0 <= number < len(people):
        return [people[number]]
    inside = [] if at is None else np.flatnonzero(((boxes[:, :2] <= at) & (at <= boxes[:, 2:])).all(1)).tolist()
    if len(inside) != 1:
        listed = "; ".join("({:.0f}, {:.0f}) to ({:.0f}, {:.0f})".format(*box) for box in boxes)
        whom = "several people" if inside else "nobody"
        raise InputError(f"{views[0].image}: that names {whom}. From the left, its people are at {listed}")
    return [people[inside[0]]]


def rank_people(
    asked: Described, searched: Described, sought: Sequence[tuple[int, int]], top: int
) -> dict[Person, list[PersonMatch]]:
    """The `top` people of the gallery for each one who is `sought_in` the query views."""
    queries, gallery, wanted, rankings = asked.descriptions, searched.descriptions, set(sought), {}
    people = [Person(view, number) for view in searched.views for number in range(len(view))]
    for rows in queries.blocks(queries.sizes.new_tensor(sorted({row for row, _ in sought})), gallery):
        scores, context = person_scores(queries.select(rows), gallery, asked.others_in(searched, rows))
        scores, columns = scores.topk(min(top, len(people)))
        places = [(row, number) for row in rows.tolist() for number in range(len(asked.views[row]))]
        tables = columns.tolist(), scores.tolist(), context.gather(1, columns).tolist()
        for (row, number), *found in zip(places, *tables, strict=True):
            if (row, number) in wanted:
                best = (PersonMatch(people[column], *figures) for column, *figures in zip(*found, strict=True))
                rankings[Person(asked.views[row], number)] = [each for each in best if each.score > -np.inf]
    return rankings
