"""The people of a view: their boxes and labels."""

from array import array
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from grouprw.errors import InputError

MAX_PEOPLE = 100
"""The most people in one view. The largest view in the public datasets has 14."""


class Member(NamedTuple):
    """One person box: x1 y1 x2 y2 in pixels, the person's label or "", and where it was read, for messages."""

    box: tuple[float, ...]
    person: str = ""
    origin: str = ""


class Members:
    """Sorted by their boxes, since label files list them in an order that gives the answer away.

    They are kept as columns, in little over half the memory of a tuple of `Member`s, since a dataset may have millions.
    """

    __slots__ = ("_edges", "origins", "people")
    people: tuple[str, ...]
    origins: tuple[str, ...]

    def __init__(self, members: Iterable[Member] = ()) -> None:
        try:
            rows = sorted(
                ((float(x1), float(y1), float(x2), float(y2)), "" if person is None else str(person), origin)
                for (x1, y1, x2, y2), person, origin in tuple(members)
            )
        except TypeError, ValueError:
            raise InputError("a view takes grouprw.Member objects, whose box is four numbers, x1 y1 x2 y2") from None
        boxes, self.people, self.origins = zip(*rows, strict=True) if rows else ((), (), ())
        self._edges = array("d", [edge for box in boxes for edge in box]).tobytes()
        if len(rows) > MAX_PEOPLE:
            where = self.origins[0] and f"{self.origins[0]}: "
            raise InputError(f"{where}this view has {len(rows)} people, and the limit is {MAX_PEOPLE}")

    def __len__(self) -> int:
        return len(self.people)

    def __iter__(self) -> Iterator[Member]:
        boxes = zip(*[iter(array("d", self._edges))] * 4, strict=True)
        return map(Member, boxes, self.people, self.origins, strict=True)

    def __getitem__(self, number: int) -> Member:
        return tuple(self)[number]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Members) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(self._edges)

    def __repr__(self) -> str:
        return repr(tuple(self))

    @property
    def boxes(self) -> np.ndarray:
        """(n, 4)"""
        return np.frombuffer(self._edges).astype(np.float32).reshape(-1, 4)
