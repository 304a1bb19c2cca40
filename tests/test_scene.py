import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support import SHARED, cli, metrics, needs_shared, refusal, save_tiny_dpt, table

from grouprw.data.members import Member
from grouprw.data.pictures import verify
from grouprw.data.readers.table import read_table
from grouprw.data.view import View
from grouprw.perception.depth import DepthEstimator, add_depth, inverse_depth_from_map
from grouprw.perception.redrawn import with_detected_boxes
from grouprw.perception.settings import DepthSettings

CPU = torch.device("cpu")


def members(*boxes):
    return tuple(Member(box, f"p{number}", "") for number, box in enumerate(boxes))


def test_inverse_depth_is_the_maps_mean_over_the_box():
    view = View(Path(), members((0, 0, 40, 10), (40, 20, 80, 40)), extent=(80, 40))
    depth_map = np.arange(16.0).reshape(4, 4)
    assert inverse_depth_from_map(view, depth_map).tolist() == [depth_map[:1, :2].mean(), depth_map[2:, 2:].mean()]


def test_by_geometry_the_larger_and_lower_person_is_nearer():
    view = View(Path(), members((0, 10, 20, 60), (30, 12, 60, 90)), extent=(100, 100))
    far, near = add_depth([view], DepthSettings(source="geometry"), CPU)[0].inverse_depth
    assert 0 < far < near < 1


def test_depth_runs_once_a_picture_survives_an_interrupt_and_is_never_stale(dataset, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    counted, predict, limit = [], DepthEstimator.predict_step, [2]

    def counting(self, batch):
        if len(counted) >= limit[0]:
            raise KeyboardInterrupt
        counted.extend(batch)
        return predict(self, batch)

    def inverse_depth(views):
        return [view.inverse_depth for view in add_depth(verify(views), settings, CPU)]

    monkeypatch.setattr(DepthEstimator, "predict_step", counting)
    settings = DepthSettings(model=str(save_tiny_dpt(Path("dpt"))), size=64)
    *sources, spare = read_table(dataset / "groups.csv")[:5]
    views = [View(Path(shutil.copy(view.image, ".")), view.members) for view in sources]
    with pytest.raises(KeyboardInterrupt):
        inverse_depth(views)
    limit[0] = 99
    first = inverse_depth([*views, views[0]])[:4]
    assert inverse_depth(views) == first and len(counted) == 4
    assert inverse_depth([views[0].with_members(members((0, 0, 99, 99)))])[0][0] not in first[0] and len(counted) == 4
    shutil.copy(spare.image, views[0].image)
    assert inverse_depth(views)[0] != first[0] and len(counted) == 5
    save_tiny_dpt(Path("dpt"), seed=1)
    assert inverse_depth(views)[1] != first[1] and len(counted) == 9


def test_prepare_fills_the_cache(dataset, tiny_dpt, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    model = "--model.encoder.backbone", "test_vit", "--model.encoder.pretrained", "false", "--model.depth.size", 64
    cli("prepare", "--data.root", dataset, "--model.depth.model", tiny_dpt, *model)
    assert len(list(Path("cache/depth").rglob("*.npz"))) == 68
    assert len(list(Path("cache/crops").rglob("*.pixels"))) == 1


def test_detected_boxes_replace_labelled_ones_inside_the_outline():
    detected = [Member(box, "", "") for box in [(11, 11, 31, 69), (33, 30, 39, 40), (200, 10, 230, 70)]]
    view = View(Path(), members((10, 10, 30, 70), (40, 10, 60, 70)))
    found, empty = with_detected_boxes([view, view], [detected, []])
    assert found.boxes[:, 0].tolist() == [11, 33] and found.people == ["p0", ""]
    assert empty.boxes.tolist() == [[10, 10, 60, 70]]


@needs_shared
def test_real_frames_from_folders_to_a_page_of_matches(capsys):
    """With the real detector: detect, test on detected boxes, and match without boxes."""
    for group, frames in {"=early": ("0000", "0020"), "late é": ("0700", "0720")}.items():
        Path("mine", group).mkdir(parents=True)
        for frame in frames:
            shutil.copy(SHARED / f"pets-view1/images/frame_{frame}.jpg", Path("mine", group, f"{frame}.JPG"))
    Path("mine/=early/notes.txt").touch()
    Path("mine/=early/broken.jpg").write_text("not a picture")
    cli("detect", "mine")
    assert "broken.jpg is not a picture" in capsys.readouterr().err and "exists" in refusal("detect", "mine")
    views = read_table(Path("mine/groups.csv"))
    assert len(views) == 4 and len(views[0]) == 3 and {view.group for view in views} == {"=early", "late é"}
    cli(
        "test",
        "--config",
        "multigrain",
        "data.root",
        "mine",
        "data.boxes",
        "detected",
        "run_dir",
        "run",
        "wandb.mode",
        "disabled",
    )
    assert (metrics("run")["boxes"], metrics("run")["queries"]) == ("detected", 2)
    cli("match", "mine", "mine", "--out", "whole")
    assert table("whole/matches.csv")[0]["gallery"].endswith("0020.JPG")
    Path("mine/groups.csv").unlink()
    capsys.readouterr()
    cli("match", "mine/=early/0000.JPG", "mine", "--out", "out")
    printed = capsys.readouterr().out
    assert printed.count("0000.JPG (1 of its 3 people") >= printed.count("no match in the gallery") == 3
    assert "Skipped mine/=early/broken.jpg" in printed
