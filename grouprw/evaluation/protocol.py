"""Which views are queries, which the gallery, and which pairs count as right. The labels stay here."""

from collections.abc import Sequence

import torch
from torch import Tensor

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
        self.groups = _numbered([view.group for view in views])
        # Where cameras are unknown, each view is its own: that still keeps it from matching itself, or a copy.
        several = len({view.camera for view in views} - {""}) > 1
        self._cameras = _numbered([view.camera if several and view.camera else view.key for view in views])
        by_group: dict[str, list[int]] = {}
        for column, position in enumerate(self.gallery.tolist()):
            by_group.setdefault(views[position].group, []).append(column)
        cameras = self._cameras[self.gallery].tolist()
        self.true_pairs = torch.tensor(
            [
                (row, column)
                for row, position in enumerate(self.queries.tolist())
                for column in by_group.get(views[position].group, ())
                if cameras[column] != self._cameras[position]
            ],
            dtype=torch.long,
        ).view(-1, 2)
        """(B, 2) rows among the queries and columns among the gallery."""

    @property
    def answerable(self) -> int:
        """The number of queries with a possible match."""
        return len(self.true_pairs[:, 0].unique())

    def require_matches(self, where: str) -> None:
        if not self.answerable:
            raise InputError(
                f"{where}: none of the test split's {len(self.queries)} queries has a match among its"
                f" {len(self.gallery)} gallery views. A match is another view of the same group, from"
                " another camera where cameras are given; check the group, camera, split and role labels, and the"
                " protocol"
            )

    def judge(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """(Q, G) booleans for these queries: which gallery views are right, and which are left out."""
        queries = self.queries[rows.cpu(), None]
        same_group = self.groups[queries] == self.groups[self.gallery]
        ignored = same_group & (self._cameras[queries] == self._cameras[self.gallery])
        return (same_group & ~ignored).to(rows.device), ignored.to(rows.device)
