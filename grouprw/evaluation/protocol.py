"""Which views are queries, which the gallery, and which pairs count as right. The labels stay here."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from grouprw.data.copies import Footprints
from grouprw.data.view import View
from grouprw.errors import InputError


def _numbered(labels: Sequence[object]) -> Tensor:
    numbers: dict[object, int] = {}
    return torch.tensor([numbers.setdefault(label, len(numbers)) for label in labels], dtype=torch.long)


class Task:
    """One split as a retrieval problem. `queries` and `gallery` are positions among `views`."""

    def __init__(self, views: Sequence[View]) -> None:
        self.views = views
        self.queries = torch.tensor([i for i, view in enumerate(views) if view.role != "gallery"], dtype=torch.long)
        self.gallery = torch.tensor([i for i, view in enumerate(views) if view.role != "query"], dtype=torch.long)
        self.groups = _numbered([view.group or position for position, view in enumerate(views)])
        several = len({view.camera for view in views} - {""}) > 1
        named = np.array([several and bool(view.camera) for view in views], bool)
        cameras, footprints = _numbered([view.camera for view in views]).numpy(), Footprints.of(views)
        self.copies = 0
        """Pairs that their labels would make a match, but that are one view."""
        self.cameras_known = several
        """Whether every match is known to be from another camera."""
        found = [np.empty((0, 2), np.int64)]
        for pairs in self._pairs_of_a_group():
            first, second = self.queries.numpy()[pairs[:, 0]], self.gallery.numpy()[pairs[:, 1]]
            right = (first != second) & ~(named[first] & (cameras[first] == cameras[second]))
            copied = footprints.same(first[right], footprints, second[right])
            self.copies += int(copied.sum())
            # A match needs both of its cameras, and a copy that has two contradicts them.
            self.cameras_known &= bool(((named[first] & named[second])[right] != copied).all())
            found.append(pairs[right][~copied])
        self.true_pairs = torch.from_numpy(np.concatenate(found))
        """(B, 2) rows among the queries and columns among the gallery."""

    def _pairs_of_a_group(self) -> Iterator[np.ndarray]:
        """Blocks (B, 2) of a row among the queries, and each column of the gallery that has its group."""
        groups, columns = self.groups.tolist(), defaultdict(list)
        for column, position in enumerate(self.gallery.tolist()):
            columns[groups[position]].append(column)
        pairs = (
            (row, column) for row, position in enumerate(self.queries.tolist()) for column in columns[groups[position]]
        )
        while len(block := np.fromiter(islice(pairs, 2**18), (np.int64, 2))):
            yield block

    def sides(self, views: Sequence[View]) -> tuple[list[View], list[View]]:
        """The queries and the gallery among `views`, which are the task's own or stand for them."""
        return [views[i] for i in self.queries.tolist()], [views[i] for i in self.gallery.tolist()]

    @property
    def caveats(self) -> list[str]:
        """What a reader of the figures has to know."""
        unknown = "Cameras are missing, all the same or contradictory, so matches from the query's own camera may count"
        copies = f"{self.copies:,} pairs of views are copies of one picture, and do not count as matches"
        return [unknown] * (not self.cameras_known) + [copies] * bool(self.copies)

    @property
    def answerable(self) -> int:
        """The number of queries with a possible match."""
        return len(self.true_pairs[:, 0].unique_consecutive())

    def require_matches(self, where: str) -> None:
        if not self.answerable:
            raise InputError(
                f"{where}: none of the test split's {len(self.queries)} queries has a match among its"
                f" {len(self.gallery)} gallery views. A match is another view of the same group, from"
                " another camera where cameras are given, and no copy of the query; check the group, camera, split and"
                " role labels, and the protocol"
            )

    def judge(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """(Q, G) booleans for these queries: which gallery views are right, and which are left out."""
        asked, (pair_rows, columns) = rows.cpu(), self.true_pairs.unbind(1)
        same_group = self.groups[self.queries[asked, None]] == self.groups[self.gallery]
        place = torch.full((len(self.queries),), -1).index_put_((asked,), torch.arange(len(asked)))[pair_rows]
        right = torch.zeros_like(same_group)
        right[place[place >= 0], columns[place >= 0]] = True
        return right.to(rows.device), (same_group & ~right).to(rows.device)
