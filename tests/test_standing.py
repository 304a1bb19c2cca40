"""A picture without boxes is not taken for one group."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from support import COLOUR, cli, table

from grouprw.data.members import Member
from grouprw.data.readers.table import read_table
from grouprw.perception.detector import PersonDetector
from grouprw.tracking.standing import standing_together


def boxes_at(places, mount=4, statures=1.7):
    """Under a camera at a height, for places across and ahead in metres."""
    x, z = np.transpose(places)
    centre, foot, height = 500 + 1000 * x / z, 1000 * mount / z, 1000 * np.asarray(statures) / z
    return np.c_[centre - height / 5, foot - height, centre + height / 5, foot]


TWO_GROUPS = [(-5, 14), (-4.3, 14.2), (-3.6, 14), (0, 9), (3, 15), (3.7, 15.3)]


@pytest.mark.parametrize("mount", [1.6, 4, 7])
@pytest.mark.parametrize(
    ("places", "groups"),
    [
        (TWO_GROUPS, [[0, 1, 2], [3], [4, 5]]),
        ([(-4, 12), (0, 12), (4, 14)], [[0], [1], [2]]),
        ([(0, 10), (0.7, 10), (0.2, 22), (1, 22)], [[0, 1], [2, 3]]),
        ([(0, 12), (0.7, 12), (1.4, 12.3), (3.8, 12)], [[0, 1, 2, 3]]),
        ([(0, 12)], [[0]]),
    ],
)
def test_people_stand_together_on_the_ground(places, groups, mount):
    assert standing_together(boxes_at(places, mount), 1000) == groups


def test_a_child_and_a_back_row_belong_to_a_group():
    boxes = boxes_at([(-0.6, 4), (0, 4), (0.6, 4), (0.3, 4.3)], 1.6, [1.0, 1.7, 1.7, 1.7])
    boxes[3, 3] = boxes[3, 1] + 80
    assert standing_together(boxes, 1000) == [[0, 1, 2, 3]]


@pytest.fixture
def frames(dataset, monkeypatch):
    """A flat folder of a frame with two groups and someone alone, and of one with three people alone."""
    found = {"both.png": boxes_at(TWO_GROUPS), "none.png": boxes_at([(-4, 12), (0, 12), (4, 14)])}
    Path("frames").mkdir()
    for name, view in zip(found, read_table(dataset / "groups.csv")[::9], strict=False):
        cv2.imwrite(f"frames/{name}", cv2.resize(cv2.imread(str(view.image)), (1000, 500)))
    people = {name: [Member(tuple(box)) for box in boxes[::-1].tolist()] for name, boxes in found.items()}
    monkeypatch.setattr(PersonDetector, "detect", lambda _, views: [people[view.image.name] for view in views])
    return "frames"


def test_match_asks_for_each_group_of_a_frame_and_names_its_part(frames, dataset, tiny_detector, capsys):
    cli("match", frames, dataset, *COLOUR, "--detector", tiny_detector, "--top", 1, "--out", "out")
    rows, printed = table("out/matches.csv"), capsys.readouterr().out
    assert [Path(row["query"]).stem for row in rows] == ["both"] * 2 + ["none"] * 3
    assert rows[0]["query_box"] == "119 162 267 286" and "(3 of its 6 people, from (119, 162) to (267, 286))" in printed
    assert "both.png: 1 of its 6 people left out" in printed


def test_detect_takes_a_flat_folder(frames, tiny_detector):
    cli("detect", frames, "--detector", tiny_detector)
    sizes = {view.group: len(view) for view in read_table(Path("frames/groups.csv"))}
    assert sizes == {"both.png-1": 3, "both.png-2": 2, "none.png-1": 1, "none.png-2": 1, "none.png-3": 1}
