"""A dataset's views with a detector's boxes in the place of their own."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torchvision.ops import box_iou

from grouprw.data.members import MAX_PEOPLE, Member
from grouprw.data.view import View

SAME_PERSON = 0.5
"""A detection that overlaps a labelled box this much takes its label."""
MISSED, INVENTED, SLIP = 0.2, 0.2, 0.1
"""A poor detector's misses and false boxes for each person, and the deviation of an edge as a share of the box."""


def with_detected_boxes(views: Sequence[View], detections: Sequence[Sequence[Member]]) -> list[View]:
    """Each view with the detections centred inside its outline, or with the outline itself if there are none.

    Person labels are carried over by overlap, for the F-score alone.
    """
    redrawn = []
    for view, found in zip(views, detections, strict=True):
        x1, y1, x2, y2 = view.outline
        inside = [m for m in found if x1 <= sum(m.box[::2]) / 2 <= x2 and y1 <= sum(m.box[1::2]) / 2 <= y2]
        if not inside:
            redrawn.append(view.as_one())
            continue
        overlap = box_iou(torch.tensor([member.box for member in inside]), torch.from_numpy(view.boxes)).numpy()
        for detected, labelled in zip(*linear_sum_assignment(-overlap), strict=True):
            if overlap[detected, labelled] >= SAME_PERSON:
                inside[detected] = inside[detected]._replace(person=view.people[labelled])
        redrawn.append(view.with_members(inside))
    return redrawn


def poor_detections(view: View) -> list[Member]:
    """What a poor detector would make of a verified view's people. Its errors depend on the pixels and boxes alone."""
    rng, (x1, y1, x2, y2) = np.random.default_rng(int(view.key, 16)), view.outline

    def boxes() -> Iterator[np.ndarray]:
        for box in view.boxes:
            sides = np.tile(box[2:] - box[:2], 2)
            if rng.random() >= MISSED:
                yield box + SLIP * sides * rng.normal(size=4)
            if rng.random() < INVENTED:
                yield np.tile(rng.uniform((x1, y1), (x2, y2)), 2) + sides * [-0.5, -0.5, 0.5, 0.5]

    inside = np.reshape([*boxes()], (-1, 4)).clip(0, np.tile(view.extent, 2)).round(1)
    found = inside[(inside[:, 2:] - inside[:, :2] >= 2).all(1)][:MAX_PEOPLE]
    return [Member(tuple(box), "", view.origin) for box in found.tolist()]
