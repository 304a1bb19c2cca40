"""What the page says about followed groups."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np

from grouprw.models.matchers.explanation import Explanation
from grouprw.search.following.links import LINKED, Link
from grouprw.search.following.starts import is_dated
from grouprw.search.page.content import Clock, Content, Entry, Pair, counted
from grouprw.tracking.footage import Footage
from grouprw.tracking.sightings import Sighting


def content_of(
    footage: Mapping[str, Footage],
    groups: Mapping[str, Sequence[Sighting]],
    links: Sequence[Link],
    doubts: Sequence[Link],
    starts: Mapping[str, datetime],
) -> Content:
    covers = {each: footage[each.camera].cover_of(each) for own in groups.values() for each in own}
    owners = {each: name for name, own in groups.items() for each in own}

    def pair_of(link: Link, believed: bool) -> Pair:
        first, second = covers[link.first], covers[link.second]
        matches = np.zeros((len(first), len(second)))
        for one, other, sure in link.people:
            matches[first.people.index(str(one)), second.people.index(str(other))] = sure
        return Pair(first, second, link.probability, None, believed, Explanation(matches))

    shown, others, reached = defaultdict[str, list[Pair]](list), defaultdict[str, list[Pair]](list), set[Sighting]()
    for link in links:  # a group's best links are enough to show each of its sightings
        (others if {link.first, link.second} <= reached else shown)[owners[link.first]].append(pair_of(link, True))
        reached |= {link.first, link.second}
    for link in doubts:
        for name in dict.fromkeys([owners[link.first], owners[link.second]]):
            others[name].append(pair_of(link, False))
    entries = [
        Entry(f"Group {name}", _verdict(own, bool(others[name])), [covers[x] for x in own], shown[name], others[name])
        for name, own in sorted(groups.items(), key=lambda item: len(item[1]) == 1)
    ]
    again, tracks = sum(len(own) > 1 for own in groups.values()), sum(len(x.tracked.tracks) for x in footage.values())
    summary = [
        f"{again:,} of {counted(len(groups), 'group')} {'was' if again == 1 else 'were'} seen again.",
        f"They are among {counted(tracks, 'track')} under {counted(len(footage), 'camera')}. Two sightings are linked"
        f" from a probability of {LINKED:.0%}, and less likely links are listed with each group.",
    ]
    lengths = {camera: float(each.tracked.clock[-1]) for camera, each in footage.items()}
    clocks = {camera: Clock(end, starts.get(camera), is_dated(starts.get(camera))) for camera, end in lengths.items()}
    return Content("Groups", summary, [text for each in footage.values() for text in each.warnings], entries, clocks)


def _verdict(sightings: Sequence[Sighting], doubted: bool) -> str:
    if len(sightings) == 1:
        return "Seen once, with a possible link that was not made." if doubted else "Seen once."
    return f"Seen {len(sightings)} times, under {counted(len({each.camera for each in sightings}), 'camera')}."
