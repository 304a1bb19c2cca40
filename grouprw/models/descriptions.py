"""Views as an encoder has described them. They hold no label and no file name."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


@dataclass(frozen=True)
class Descriptions:
    """Described views, ragged: one view's people follow another's."""

    features: Tensor
    """(N, P, D), every part of unit length until `even_spreads` scales it, or zero for a blank crop."""
    layout: Tensor
    """(N, 5): x1 y1 x2 y2 in units of the picture's diagonal, then inverse depth."""
    sizes: Tensor
    """(V,) people in each view."""

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Tensor:
        """(V,) position of each view's first person."""
        return self.sizes.cumsum(0) - self.sizes

    @cached_property
    def owners(self) -> Tensor:
        """(N,) each person's view."""
        return torch.repeat_interleave(self.sizes, output_size=len(self.features))

    @cached_property
    def shown(self) -> Tensor:
        """(N,) false for someone whose crop is blank."""
        return self.features[:, 0].any(1)

    def members(self, views: Tensor, size: int) -> Tensor:
        """(V, n) positions of the people of `views` (V,), all of which have `size` people."""
        return self.starts[views, None] + torch.arange(size, device=views.device)

    def people_of(self, views: Tensor) -> Tensor:
        """(N,) positions of the people of `views` (V,), in that order."""
        sizes = self.sizes[views]
        shifts = (self.starts[views] - sizes.cumsum(0) + sizes).repeat_interleave(sizes)
        return shifts + torch.arange(len(shifts), device=views.device)

    def select(self, views: Tensor) -> Descriptions:
        if len(views) == len(self) and bool((views.diff() == 1).all()):
            return self
        people = self.people_of(views)
        return Descriptions(self.features[people], self.layout[people], self.sizes[views])

    def blocks(self, views: Tensor, other: Descriptions, entries: int = 2**25) -> Iterator[Tensor]:
        """Runs of `views` whose people, against all of `other`'s, make about `entries` similarities."""
        block = (self.sizes[views].cumsum(0) - 1) // max(entries // len(other.features), 1)
        yield from views.split(block.unique_consecutive(return_counts=True)[1].tolist())
