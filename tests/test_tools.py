"""COCO JSON and CVAT XML give the dataset that the same labels give as groups.csv."""

import json
import re
import shutil
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement

import pytest
from support import QUIET, cli, metrics, refusal, rows_of

from grouprw import GroupDataModule, Matcher

EDGES = "x1", "y1", "x2", "y2"


@pytest.fixture
def rows(dataset):
    shutil.copytree(dataset / "images", "export/images")
    return [row | {"image": Path(row["image"]).name} for row in rows_of(dataset)]


def coco(rows, path="export/annotations.json", names=("group", "person", "split", "role")):
    cameras = {row["image"]: row["camera"] for row in rows}
    images = [
        {"id": n, "file_name": name, "width": 640, "height": 360, "camera_id": int(cameras[name])}
        for n, name in enumerate(cameras)
    ]
    boxes = []
    for number, row in enumerate(rows):
        x1, y1, x2, y2 = (float(row[edge]) for edge in EDGES)
        box = {"id": number, "image_id": list(cameras).index(row["image"]), "bbox": [x1, y1, x2 - x1, y2 - y1]}
        boxes.append(box | {"category_id": 1, "attributes": {name: row[name] for name in names} | {"rotation": 0.0}})
    boxes.append(boxes[0] | {"category_id": 2, "bbox": [1, 1, 50, 50]})
    categories = [{"id": 1, "name": "Person"}, {"id": 2, "name": "bag"}]
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(json.dumps({"images": images, "annotations": boxes, "categories": categories}), "utf-8-sig")
    return Path(path)


def cvat(rows, names=("group", "person", "role")):
    root, images = Element("annotations"), {}
    for row in rows:
        if row["image"] not in images:
            size = {"width": "640", "height": "360", "subset": row["split"].title()}
            images[row["image"]] = image = SubElement(root, "image", size, name=row["image"])
            SubElement(SubElement(image, "tag", label="scene"), "attribute", name="Camera").text = row["camera"]
        corners = dict(zip(("xtl", "ytl", "xbr", "ybr"), map(row.get, EDGES), strict=True))
        box = SubElement(images[row["image"]], "box", corners, label="pedestrian", group_id="1")
        for name in names:
            SubElement(box, "attribute", name=f"{name}_id").text = row[name] or "__undefined__"
    ElementTree(root).write(path := Path("export/annotations.xml"), "utf-8")
    return path


def fingerprint(root, **keys):
    return GroupDataModule(root, **keys).dataset.fingerprint


@pytest.mark.parametrize("write", [coco, cvat])
def test_an_export_is_the_same_dataset_as_its_table(write, rows, dataset):
    path = write(rows)
    assert (
        fingerprint(path)
        == fingerprint("export")
        == fingerprint("export", format=write.__name__)
        == fingerprint(dataset)
    )
    cli("test", "--config", "multigrain.yaml", "--data.root", path, "--run_dir", "run", *QUIET)
    assert metrics("run")["cameras_known"] and len(Matcher(config="multigrain.yaml").describe(path).views) == 68


def test_a_file_for_each_subset_gives_the_splits(rows, dataset, capsys):
    for split in ("train", "test"):
        own = [row for row in rows if row["split"] == split]
        coco(own, f"export/annotations/instances_{split.title()}.json", ("group", "person", "role"))
        for name in {row["image"] for row in own}:
            Path("export/images", split.title()).mkdir(exist_ok=True)
            Path("export/images", name).rename(Path("export/images", split.title(), name))
    assert fingerprint("export") == fingerprint(dataset)
    assert "not people are left out: 1 of 'bag'" in capsys.readouterr().out


def test_what_is_missing_is_said(rows, capsys):
    assert re.search(
        "no box has a group.*are: camera_id, person", refusal("check", "--data.root", coco(rows, names=["person"]))
    )
    rows[0]["group"] = ""
    cli("check", "--data.root", cvat(rows, names=["group"]))
    printed = capsys.readouterr().out
    assert "has no attribute named person" in printed and "1 people have no group" in printed


def test_cvats_own_groups_stand_in_for_an_attribute(rows):
    assert {view.group for view in Matcher(config="multigrain.yaml").describe(cvat(rows[:8], names=[])).views} == {"1"}


@pytest.mark.parametrize(
    ("write", "old", "new", "cause"),
    [
        (coco, '"bbox"', '"box"', "annotation 1: 'bbox' is missing"),
        (coco, '"bbox": [', '"bbox": [1, ', "annotation 1: this is not COCO"),
        (coco, "{", "[", "not COCO JSON"),
        (coco, '"width": 640', '"width": 1280', "drawn on a picture of 1280 x 360.*is 640 x 360"),
        (coco, '"rotation": 0.0', '"rotation": 12.5', "annotation 1: the box is rotated"),
        (coco, "Person", "thing", "labelled 'thing', 'bag'; label the people"),
        (cvat, "</annotations>", "", "not valid XML"),
        (cvat, "xtl=", "left=", "image '.*': it needs"),
        (cvat, "image", "track", "CVAT for images"),
    ],
)
def test_a_fault_is_named(write, old, new, cause, rows):
    path = write(rows)
    path.write_text(path.read_text("utf-8").replace(old, new), "utf-8")
    assert re.search(f"{path.name}.*{cause}", refusal("check", "--data.root", path))
