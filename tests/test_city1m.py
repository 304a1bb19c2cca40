"""City1M's label files, as its authors describe them."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from support import cli, refusal

from grouprw.data.decoding import encode_picture
from grouprw.data.readers.city1m import read_city1m

LINES = {"train": [(1, 1), (1, 2)], "query": [(2, 1)], "gallery": [(2, 1), (2, 2), (3, 2)]}
KEYS = "--data.format", "city1m", "--data.root", "."


def write(sides="20.5,50.25", labels=Path()):
    rng = np.random.default_rng(0)
    for folder in (Path("Images_2"), labels):
        folder.mkdir(exist_ok=True)
    for split, views in LINES.items():
        names = [
            f"{group:07}_pCount2_cam{camera}_{len(split)}{group}{camera}{split[0]}_day.jpg" for group, camera in views
        ]
        for name in names:
            Path("Images_2", name).write_bytes(encode_picture(rng.integers(256, size=(90, 160, 3), dtype=np.uint8)))
        lines = "".join(f"{name} 1,60,10,{sides},2.7 0,10.5,20,{sides},1.5 \r\n" for name in names)
        (labels / f"{split}_part1.txt").write_text(lines + "\n", "utf-8-sig")


@pytest.mark.parametrize(("sides", "labels"), [("20.5,50.25", ""), ("50.25,20.5", "labels")])
def test_people_are_taller_than_wide_and_count_within_their_group(sides, labels, capsys):
    write(sides, Path(labels))
    first, *_, last = read_city1m(Path(), 1)
    assert first.boxes[0] == pytest.approx([10.5, 20, 31, 70.25]) and not first.inverse_depth
    assert first.people == ["0000001-0", "0000001-1"] and not {*first.people} & {*last.people}
    assert (first.split, last.role, last.camera) == ("train", "gallery", "2")
    cli("check", *KEYS)
    assert "1 queries (0 with no possible match), 3 gallery views" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("picture.jpg 0,1,1,5,9,1", "is not a name such as"),
        ("1_pCount2_cam1_1_day.jpg", "it has no boxes"),
        ("1_pCount2_cam1_1_day.jpg 0,1,1,5,9,1 0,8,1,5,9,1", "a person has two boxes"),
        ("1_pCount2_cam1_1_day.jpg 0,1,1,5", "'0,1,1,5' is not a person's number"),
        ("1_pCount2_cam1_1_day.jpg 0,nan,1,5,9,1", "is not a person's number"),
        ("1_pCount2_cam1_1_day.jpg 0,1,1,5,9,1", "1_pCount2_cam1_1_day.jpg"),
    ],
)
def test_a_bad_line_is_named(line, cause):
    write()
    with Path("query_part1.txt").open("a") as file:
        file.write(line)
    message = refusal("check", *KEYS)
    assert "query_part1.txt, line 3: " in message and cause in message


def test_a_missing_part_says_where_to_get_it():
    write()
    assert "train_part2.txt" in refusal("check", *KEYS, "--data.format", "city1m2")


def test_a_view_of_four_people_takes_under_a_kilobyte():
    boxes = " ".join(f"{person},{person}0.1234,20.5678,30.1234,70.5678,1.5" for person in range(4))
    lines = "".join(f"{number // 100:07}_pCount4_cam1_{number:07}_day.jpg {boxes}\n" for number in range(1000))
    for split in LINES:
        Path(f"{split}_part1.txt").write_text(lines)
    tracemalloc.start()
    views = read_city1m(Path(), 1)
    assert len({str(view.image) for view in views}) == 1000
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1000 * len(views)
