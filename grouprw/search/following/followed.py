"""What `follow` returns, and the files that it writes."""

import os
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain, compress
from operator import not_

from grouprw.search.following.links import LINKED, Link, at_one_time, joined, possible_links
from grouprw.search.following.page_content import content_of
from grouprw.search.following.people import People
from grouprw.search.following.starts import shown
from grouprw.search.following.training_set import write_training_set
from grouprw.search.page.writing import page_in
from grouprw.spreadsheet import write_csv
from grouprw.storage import require_new, together, user_path
from grouprw.tracking.footage import Footage
from grouprw.tracking.sightings import Sighting
from grouprw.tracking.tracked import COLUMNS

FILES = "tracks.csv", "links.csv", "groups.csv", "index.html"
SIDE = "camera", "first_frame", "last_frame", "seconds", "time", "tracks"
LINK_COLUMNS = ["group", "probability", *(f"{name}_{side}" for side in "ab" for name in SIDE), "people"]


class Followed:
    """Some cameras' groups, and the links between them."""

    def __init__(self, footage: Sequence[Footage], everyone: People, starts: Sequence[datetime]) -> None:
        self._same_tracks = everyone.same_tracks(LINKED)
        self.footage = {each.tracked.camera: each for each in footage}
        self.starts = dict(zip(self.footage, starts, strict=False))
        self.warnings = [warning for each in footage for warning in each.warnings]
        possible = possible_links(everyone)
        same = joined(((link.first, link.second) for link in possible if link.probability >= LINKED), at_one_time)
        made = [link.probability >= LINKED and link.second in same[link.first] for link in possible]
        self.links = list(compress(possible, made))
        """Those that are likely and put no group twice under a camera at one time, the likeliest first."""
        linked = {sighting for link in self.links for sighting in (link.first, link.second)}
        seen = [x for each in footage for x in each.sightings if x.name and (x in linked or not x.doubtful)]
        known, others = set(seen), compress(possible, map(not_, made))
        self.doubts = [link for link in others if {link.first, link.second} <= known]
        """The links that are possible, and have not been made."""
        self.groups: dict[str, list[Sighting]] = {}
        """Each group's sightings. It is named after the first."""
        self.names: dict[str, str] = {}
        for sighting in seen:
            name = self.names.setdefault(sighting.name, sighting.name)
            self.names |= {other.name: name for other in same.get(sighting, ())}
            self.groups.setdefault(name, []).append(sighting)
        self.cameras = [each.tracked.settled(self.names) for each in footage]

    def __str__(self) -> str:
        again = {name: own for name, own in self.groups.items() if len(own) > 1}
        lines = [
            f"{each.camera}: {len(each.tracks):,} tracks in {each.clock[-1]:,.1f} seconds" for each in self.cameras
        ]
        lines.append(f"{len(again):,} of {len(self.groups):,} groups were seen again")
        for name, own in again.items():
            lines.append(f"  {name}: " + ", ".join(f"{each.camera} at {each.seconds[0]:.0f} s" for each in own))
        return "\n".join(lines)

    def __repr__(self) -> str:
        return str(self)

    def rows(self) -> Iterator[list[object]]:
        """Those of tracks.csv."""
        return chain.from_iterable(tracked.rows(self.names) for tracked in self.cameras)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the tables and the page, all or none, and the frames that groups.csv names."""
        paths = [require_new(user_path(folder) / name) for name in FILES]
        content = content_of(self.footage, self.groups, self.links, self.doubts, self.starts)
        with page_in(paths[3], content) as page, together(paths) as (tracks, links, groups, html):
            write_csv(tracks, COLUMNS, self.rows())
            write_csv(links, LINK_COLUMNS, map(self._row, self.links))
            groups.write(write_training_set(paths[2], self.footage, self.names, self.links, self._same_tracks))
            html.write(page)

    def _row(self, link: Link) -> list[object]:
        row: list[object] = [self.names[link.first.name], round(link.probability, 4)]
        for side in (link.first, link.second):
            row += [side.camera, *side.frames, round(side.seconds[0], 3)]
            row += [shown(self.starts.get(side.camera), side.seconds[0]), " ".join(map(str, side.tracks))]
        return [*row, " ".join(f"a{first}=b{second}({sure:.2f})" for first, second, sure in link.people)]
