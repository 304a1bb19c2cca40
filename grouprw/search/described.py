"""The views of a source, as a model has described them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from grouprw.data.copies import Footprints
from grouprw.data.view import View
from grouprw.models.descriptions import Descriptions


@dataclass(frozen=True)
class Described:
    """A source, ready to be matched any number of times."""

    views: list[View]
    descriptions: Descriptions
    skipped: list[str]
    notes: list[str]

    @cached_property
    def footprints(self) -> Footprints:
        return Footprints.of(self.views)

    def others_in(self, gallery: Described, rows: torch.Tensor) -> torch.Tensor:
        """(Q, G) booleans: the gallery's views that are not the views at `rows` (Q,), or copies of them."""
        everyone = np.arange(len(gallery.views))
        same = [
            self.footprints.same(np.full_like(everyone, row), gallery.footprints, everyone) for row in rows.tolist()
        ]
        return ~torch.from_numpy(np.stack(same)).to(rows.device)
