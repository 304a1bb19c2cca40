import json
import os
import pickle
import re
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import SHARED, cli, needs_shared, refusal, rows_of, write_rows

from grouprw.data.dataset import load_dataset
from grouprw.data.readers.csg import read_csg
from grouprw.data.readers.table import read_table
from grouprw.data.settings import DataSettings
from grouprw.errors import InputError
from grouprw.evaluation.task import Task


def load(root, **settings):
    return load_dataset(DataSettings(root=root, **settings))


def groups(views):
    return {view.group for view in views}


def noise_picture(path, seed):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), np.random.default_rng(seed).integers(256, size=(100, 100, 3), dtype=np.uint8))


@needs_shared
def test_the_real_csg_labels_give_the_known_counts():
    Path("Image/SSM").mkdir(parents=True)
    Path("GReID_label").symlink_to(SHARED / "csg-labels")
    counts = []
    for kind in (("train", ""), ("test", ""), ("test", "gallery")):
        views = [view for view in read_csg(Path()) if (view.split, view.role) == kind]
        people = [person for view in views for person in view.people]
        counts.append((len(views), len(groups(views)), len(people), people.count(""), max(map(len, views))))
        assert all((view.boxes[:, 2:] > view.boxes[:, :2]).all() for view in views)
    assert counts == [(2115, 859, 5359, 386, 9), (1724, 699, 4132, 286, 12), (5014, 5014, 14429, 0, 14)]


def test_a_label_file_cannot_run_code():
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    Path("images").mkdir()
    for name in ("train", "test", "gallery"):
        Path(f"cuhk_{name}.pkl").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(InputError, match=r"cuhk_train.pkl.*may only hold arrays"):
        read_csg(Path())
    assert not Path("sprung").exists()


@pytest.mark.parametrize(("form", "name", "inside"), [("road", "Road_Group", "group"), ("duke", "DukeMTMC_Group", "")])
def test_road_and_duke_take_identities_from_the_correspondences(form, name, inside):
    pairs = [[f"{group}a.jpg", f"{group}b.jpg"] for group in range(4)]
    people = [{"person id": 1, "bbox": [5, 5, 30, 90]}, {"person id": 2, "bbox": [40, 5, 70, 90]}]
    for seed, image in enumerate(image for pair in pairs for image in pair):
        noise_picture(Path(name, inside, image), seed)
    link = [{"person1 id": 1, "person2 id": 2}]
    files = {
        "group_id": [{"id": n, "image names": pair} for n, pair in enumerate(pairs)],
        "person_bounding_box": [{"image name": image, "pedestrian": people} for pair in pairs for image in pair],
        "person_correspondance": [
            {("group pair", "group_pair")[n % 2]: pair, "person pairs": link} for n, pair in enumerate(pairs)
        ],
    }
    Path(f"{name}_Annotations").mkdir()
    for file, records in files.items():
        Path(f"{name}_Annotations/{file}.json").write_text(json.dumps(records))
    dataset = load(Path(), format=form)
    assert (dataset.protocol, len(dataset.train), Task(dataset.test).answerable) == ("halves", 4, 2)
    query, gallery = sorted(dataset.test[:2], key=lambda view: view.role, reverse=True)
    assert query.image.name.endswith("a.jpg") and query.boxes[1].tolist() == [40, 5, 70, 90]
    assert query.people == gallery.people[::-1] and query.people[0] and not query.people[1]
    Path(f"{name}_Annotations/group_id.json").write_text('[{"id": 1}]')
    with pytest.raises(InputError, match="record 1: 'image names' is missing"):
        load(Path(), format=form)


@pytest.mark.parametrize(
    ("config", "advice"),
    [("csg_vit", "daodaofr.*Image/SSM"), ("road_vit", "authors.*group_id.json"), ("small", "groups.csv.*detect")],
)
def test_a_missing_dataset_says_what_to_get(config, advice):
    assert re.search(advice, refusal("train", "--config", f"{config}.yaml", "--data.root", "nowhere"), re.S)
    assert not Path("checkpoints").exists()


def test_protocols(dataset):
    default, labelled = load(dataset, val_share=0.25), load(dataset, protocol="labelled")
    assert len(groups(default.val)) == 3 and not groups(default.val) & groups(default.train + default.test)
    assert any("" in view.people for view in default.test) and all(all(view.people) for view in labelled.test)
    halves = [load(dataset, protocol="halves", trial=trial) for trial in (0, 0, 1)]
    assert groups(halves[0].test) == groups(halves[1].test) != groups(halves[2].test)
    assert (len(groups(halves[0].train)), len(groups(halves[0].test))) == (8, 9)


def test_a_group_in_two_splits_is_refused(dataset):
    rows = [row | {"group": "test000"} if row["group"] == "train000" else row for row in rows_of(dataset)]
    with pytest.raises(InputError, match=r"row \d+: group 'test000' is in .* one split"):
        load(write_rows("mixed", rows))


def test_check_prints_counts(dataset, capsys):
    cli("check", "--config", "small.yaml", "--data.root", dataset)
    printed = capsys.readouterr().out
    assert re.search(r"train +48 +48 +12 ", printed) and "10 queries (0 with no possible match), 10 gallery" in printed


def test_composed_groups_share_one_person_at_most_and_splits_share_nobody(dataset):
    members, splits = {}, {}
    for view in read_table(dataset / "groups.csv"):
        members.setdefault(view.group, set()).update(filter(None, view.people))
        splits.setdefault(view.split, set()).update(filter(None, view.people))
    assert all(len(first & second) <= 1 for first, second in combinations(members.values(), 2))
    assert not splits["train"] & splits["test"]


def test_compose_reads_market_names_and_keeps_an_existing_table():
    for seed, name in enumerate(f"{person:04d}_c{camera}s1_000451_03.jpg" for person in range(9) for camera in (2, 5)):
        noise_picture(Path("crops", name), seed)
    noise_picture("crops/-1_c1s1_000401_03.jpg", 0)
    arguments = (
        "compose",
        "crops",
        "--out",
        "out",
        "--test-people",
        0,
        "--test-groups",
        0,
        "--train-groups",
        3,
        "--steady",
    )
    cli(*arguments)
    people = {person for view in read_table(Path("out/groups.csv")) for person in view.people}
    assert people and people <= {f"{person:04d}" for person in range(1, 9)}
    assert "exists" in refusal(*arguments)
    assert "needs 7" in refusal("compose", "crops", "--out", "other")


@needs_shared
def test_compose_rebuilds_pku_groups():
    subprocess.run(
        [sys.executable, SHARED.parent / "tools" / "make_pku_groups.py", "theirs", "--seed", "5"], check=True
    )
    cli("compose", SHARED / "pku-reid", "--out", "ours", "--seed", 5)
    assert load(Path("ours")).fingerprint == load(Path("theirs")).fingerprint
