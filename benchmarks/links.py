"""How many reappearances `grouprw follow` finds, and how many of its links are right."""

from argparse import Namespace
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from benchmarks.companions import Filmed
from benchmarks.frames import SAME_PERSON
from benchmarks.two_cameras import compose_pair
from grouprw import Matcher, Tracked, follow, track
from grouprw.search.following.links import LINKED, Link, possible_links
from grouprw.search.following.people import People
from grouprw.search.pooling import Pooled
from grouprw.tracking.footage import Footage
from grouprw.tracking.sightings import Sighting

type Party = frozenset[tuple[str, int]]
"""A group under one camera, as that camera and its tracks."""
BINS = 0.1, 0.5, LINKED, 0.95


def _party(sighting: Sighting) -> Party:
    return frozenset((sighting.camera, number) for number in sighting.tracks)


class _Tally:
    """Two parties are one group if they share two people."""

    def __init__(self) -> None:
        self.counts, self.said = Counter[str](), list[tuple[float, bool]]()

    def add(
        self, made: Sequence[Link], doubts: Sequence[Link], parties: list[Party], who: Mapping[tuple[str, int], str]
    ) -> None:
        def shared(first: Party, second: Party) -> bool:
            return len({who[each] for each in first} & {who[each] for each in second}) > 1

        linked = [(_party(link.first), _party(link.second)) for link in made]
        for one, other in (pair for pair in combinations(parties, 2) if shared(*pair)):
            found = any(shared(one & a, other & b) or shared(one & b, other & a) for a, b in linked)
            self.counts.update(reappearances=1, found=found)
        self.counts.update(links=len(made), right=sum(shared(*pair) for pair in linked))
        for link in made:
            people = [who[link.first.camera, a] == who[link.second.camera, b] for a, b, _ in link.people]
            self.counts.update(people=len(people), named=sum(people))
        self.said += [(x.probability, shared(_party(x.first), _party(x.second))) for x in (*made, *doubts)]

    def report(self, name: str) -> None:
        shares = ("found", "reappearances"), ("right", "links"), ("named", "people")
        texts = (
            f"{a} {self.counts[a]} of {self.counts[b]} {b} ({self.counts[a] / max(self.counts[b], 1):.1%})"
            for a, b in shares
        )
        print(f"  {name}: {', '.join(texts)}")
        said, right = np.reshape(self.said, (-1, 2)).T
        for place in np.unique(bins := np.digitize(said, BINS)):
            own = bins == place
            print(
                f"    {own.sum()} given {said[own].mean():.0%} on average, of which {right[own].mean():.0%} are right"
            )


def links(options: Namespace) -> None:
    """`follow` on two-camera videos from the films of --tests and --crops, with their tracks (--seeds, --runs)."""
    films, tallies = [Filmed(folder) for folder in options.tests], {run: _Tally() for run in (None, *options.runs)}
    for seed in range(*options.seeds):
        pair = compose_pair(films, options.crops, Path(str(seed)), seed)
        who = {(each.video.stem, number): name for each in pair for number, name in each.people.items()}
        parties = [frozenset((each.video.stem, number) for number in own) for each in pair for own in each.groups]
        tracked = [track(each.video, tracks=each.tracks) for each in pair]
        for run, tally in tallies.items():
            found = follow(tracked, checkpoint=run and run / "last.ckpt")
            tally.add(found.links, found.doubts, parties, who)
    for run, tally in tallies.items():
        tally.report(run.name if run else "no checkpoint")


def _regrouped(tracked: Tracked, who: Mapping[int, str], rng: np.random.Generator) -> list[tuple[int, ...]]:
    """Pairs of tracks that are in view together, and the tracks left over. Half the pairs that can come again do."""
    spans = {number: each.frames[[0, -1]] for number, each in tracked.tracks.items()}
    together = [
        pair
        for pair in combinations(spans, 2)
        if min(spans[number][1] for number in pair) - max(spans[number][0] for number in pair) >= 20
    ]
    pairs, free = list[tuple[int, ...]](), set(spans)
    for pair in (together[place] for place in rng.permutation(len(together))):
        again = [each for each in together if {*map(who.get, each)} == {*map(who.get, pair)} and not {*each} & {*pair}]
        for each in [pair, *again[: rng.integers(2)]] if free >= set(pair) else ():
            if free >= set(each):
                pairs.append(each)
                free -= set(each)
    return pairs + [(number,) for number in free]


def reappearances(options: Namespace) -> None:
    """Links between pairs that are drawn from the labelled tracks of PETS' video in --tests (--fps, --runs)."""
    tracked = track(options.tests[0], fps=options.fps, tracks=options.tests[0] / "gt" / "gt.txt")
    who = {number: SAME_PERSON.get(str(number), str(number)) for number in tracked.tracks}
    footage = Footage(replace(tracked, groups={number: 0 * own for number, own in tracked.groups.items()}))
    for run in (None, *options.runs):
        people, tally = Matcher(run and run / "last.ckpt").people_of(footage), _Tally()
        alone = {number: each for each, number in people.features}
        for rng in map(np.random.default_rng, range(200)):
            features = {}
            for numbers in _regrouped(tracked, who, rng):
                ends = np.array([alone[number].frames for number in numbers])
                shots = {number: alone[number].shots[number] for number in numbers}
                name, frames = str(numbers) * (len(numbers) > 1), (ends[:, 0].max(), ends[:, 1].min())
                group = replace(alone[numbers[0]], name=name, frames=frames, shots=shots)
                features |= {(group, number): people.features[alone[number], number] for number in numbers}
            found = possible_links(People([(tracked, Pooled(features, people.deviations))]))
            made, parties = [x for x in found if x.probability >= LINKED], {_party(each) for each, _ in features}
            tally.add(made, found[len(made) :], list(parties), {(tracked.camera, n): name for n, name in who.items()})
        tally.report(run.name if run else "no checkpoint")


CASES = [links, reappearances]
