"""Folders of pictures for `detect` and `match`, and of crops for `compose`: nothing vanishes or is misread."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import cli, refusal

from grouprw import Matcher
from grouprw.data.readers.table import read_table
from grouprw.data.settings import DetectorSettings
from grouprw.data.synthetic.crop_folder import CropFolder
from grouprw.perception import predictor
from grouprw.perception.detector import PersonDetector


def picture(path, size=(300, 400)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(os.fsencode(path)))
    Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).resize(size).save(path)


@pytest.fixture
def detector(tiny_detector, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    return "--detector", tiny_detector, "--threshold", 0


def test_detect_uses_or_names_every_file(detector, capsys):
    used = ["plain/a.JPG", "web/a.avif", "web/b.jfif", "web/deeper/c.webp", "@home/a.jpg", "-1/a.png"]
    for name in used:
        picture(f"mine/{name}")
    picture("elsewhere/a.jpg")
    picture("mine/plain/line.png", (3000, 1))
    Path("mine/linked").symlink_to("../elsewhere")
    Path("mine/plain/loop").symlink_to("..")
    Path("mine/plain/gone.jpg").symlink_to("nowhere.jpg")
    for name in ("broken.heic", "film.mp4", "notes.txt"):
        Path("mine/web", name).write_bytes(b"\0\0\0\x18ftypheic")
    cli("detect", "mine", *detector)
    found = {(view.image.relative_to("mine").as_posix(), view.group) for view in read_table(Path("mine/groups.csv"))}
    assert found == {(name, name.split("/")[0]) for name in [*used, "linked/a.jpg"]}
    skipped = re.findall(r"Skipped mine/\w+/(\w+\.\w+)", capsys.readouterr().err)
    assert sorted(skipped) == ["broken.heic", "film.mp4", "gone.jpg", "line.png"]

    matcher = Matcher(config="multigrain.yaml")
    assert not any("new.jpg" in reason for reason in matcher.describe("mine").skipped)
    picture("mine/plain/new.jpg")
    assert "Skipped mine/plain/new.jpg: it has no row in mine/groups.csv" in str(matcher.match("mine", "mine"))


@pytest.mark.parametrize(
    ("names", "cause"),
    [([os.fsdecode(b"caf\xe9")], r"caf\\+xe9.*not UTF-8"), (["a\\b"], "backslash"), (["1", "1.0"], "as one with '1'")],
)
def test_detect_refuses_a_name_that_would_not_be_read_back(names, cause, detector):
    for name in names:
        picture(f"mine/{name}/a.jpg")
    assert re.search(cause, refusal("detect", "mine", *detector)) and not Path("mine/groups.csv").exists()


def test_a_folder_whose_own_name_is_not_utf8_is_refused_by_name(detector):
    picture(Path(root := os.fsdecode(b"caf\xe9"), "a/1.jpg"))
    for command in (("detect", root, *detector), ("check", "--data.root", root)):
        assert re.search("caf.*not UTF-8", refusal(*command))


def test_boxes_do_not_depend_on_the_devices_fastest_precision(detector, dataset, monkeypatch):
    found = []
    for precision in ("bf16-mixed", "32-true"):
        monkeypatch.setenv("GROUPRW_CACHE", precision)
        monkeypatch.setattr(predictor, "fastest_precision", lambda _, precision=precision: precision)
        picture("a.jpg")
        matcher = Matcher(config="multigrain.yaml", detector=str(detector[1]), threshold=0)
        found.append(matcher.describe("a.jpg").views[0].members)
    assert found[0] == found[1]
    folder = PersonDetector(settings := DetectorSettings(model=str(detector[1]))).folder
    monkeypatch.setattr(PersonDetector, "precision", "bf16-mixed")
    assert PersonDetector(settings).folder != folder


SCHEMES = {
    "MSMT17": lambda p, c, k: (
        f"{('train', 'test')[p // 4]}/{p % 4:04d}/{p % 4:04d}_{2 * c + k:03d}_{(3, 12)[c]:02d}_0303noon_{k:04d}_0.jpg"
    ),
    "CUHK03": lambda p, c, k: f"{1 + p // 4}_{1 + p % 4:03d}_{c + 1}_{5 * c + k + 1:02d}.png",
    "VIPeR": lambda p, c, k: f"cam_{'ab'[c]}/{p:03d}_{45 * ((p + c + k) % 4)}.bmp",
    "Market-1501": lambda p, c, k: f"{p + 1:04d}_c{2 + 3 * c}s1_00045{k}_03.jpg",
    "DukeMTMC-reID": lambda p, c, k: f"{p:04d}_c{2 + c}_f004618{k}.jpg",
    "PKU-Reid": lambda p, c, k: f"{p:03d}_{c + 1:02d}_{k}.png",
}


def crops(name):
    paths = {(p, c): {Path("crops", name(p, c, k)) for k in (0, 1)} for p in range(8) for c in (0, 1)}
    for path in set().union(*paths.values()):
        picture(path, (16, 40))
    return paths


@pytest.mark.parametrize("scheme", SCHEMES)
def test_crops_are_read_under_their_real_people_and_cameras(scheme, capsys):
    expected, found = crops(SCHEMES[scheme]), CropFolder(Path("crops"))
    assert sorted(map(sorted, found.paths.values())) == sorted(map(sorted, expected.values()))
    cli("compose", "crops", "--out", "out", "--test-people", 0, "--test-groups", 0, "--train-groups", 1, "--steady")
    assert re.search(f"8 people under 2 cameras .* 32 crops, named as in {scheme}", capsys.readouterr().out)


@pytest.mark.parametrize(
    "name",
    [
        lambda p, c, k: f"{p:03d}_{45 * (2 * c + k)}.bmp",
        lambda p, c, k: f"{p:03d}_{k}_{c}_left_1.jpg",
        lambda p, c, k: f"{p:03d}_{2 * c + k}_{c}.jpg",
        lambda p, c, k: f"person{p}/{c}{k}.jpg",
    ],
)
def test_an_unknown_scheme_is_refused(name):
    crops(name)
    assert "These schemes are known" in refusal("compose", "crops", "--out", "out")
