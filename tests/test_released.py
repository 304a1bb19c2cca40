"""What the release with checkpoint format 1 wrote, written here by that release's own code, opens whole."""

import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from support import (
    QUIET,
    ROOT,
    TINY,
    cli,
    finish,
    metrics,
    record,
    refusal,
    rows_of,
    scores_in,
    start,
    stock_trainer,
    weights,
    write_rows,
)

from grouprw import GroupDataModule, GroupReID, Matcher
from grouprw.config.files import read_layer
from grouprw.config.layers import resolve_run

RELEASE = "752bf97"
KEYS = *map(str, TINY), "--trainer.max_steps", "24", "--trainer.checkpoint_interval", "10"
SCRIPT = """
import json, shutil, sys, torch
import grouprw.run.training
from grouprw import Matcher
from grouprw.cli.main import main

root, save = sys.argv[1], torch.save

def copying(checkpoint, file):
    if checkpoint.get("global_step") == 20:
        shutil.copytree("runs/trained", "unfinished", ignore=shutil.ignore_patterns(".*"))
    save(checkpoint, file)

torch.save, quiet = copying, ["--wandb.mode", "disabled", "--trainer.precision", "32-true"]
main(["train", *sys.argv[2:], "--data.root", root, "--run_dir", "runs/trained", "--test_untrained", "true"])
main(["test", "--config", "multigrain.yaml", "--data.root", root, "--run_dir", "runs/grain", *quiet])
main(["test", "--config", "multigrain.yaml", "--ckpt", "runs/trained/last.ckpt", "--run_dir", "runs/learned", *quiet])
main(["train", *sys.argv[2:4], "--data.root", "unsplit", "--run_dir", "halved"])
best = [ranking.matches[0] for ranking in Matcher("runs/trained/last.ckpt").match(root, root).rankings]
json.dump([[str(match.gallery.image), match.score] for match in best], open("matches.json", "w"))
"""


@pytest.fixture(scope="module")
def written(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run(
        ["git", "archive", RELEASE, "grouprw", "configs"], cwd=ROOT, capture_output=True, check=False
    )
    if archive.returncode:
        pytest.skip("needs the repository's history")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_rows("unsplit", [row | {"split": "", "role": ""} for row in rows_of(dataset)])
        finish(start([sys.executable, "-c", SCRIPT, dataset, *KEYS]))
    assert torch.load(folder / "runs/trained/last.ckpt")["grouprw"]["format"] == 1
    return folder


@pytest.fixture
def released(written):
    shutil.copytree(written, ".", ignore=shutil.ignore_patterns("grouprw", "configs"), dirs_exist_ok=True)
    return written


def differences(new, old):
    """Apart from how long it took and which code took it, and from probabilities, which now come from the gallery."""
    new, old = metrics(new), metrics(old)
    return [key for key in old if new.get(key) != old[key] and key not in ("seconds", "code_version", "open_set")]


def test_its_checkpoints_and_run_folders_score_as_before(released, dataset):
    cli("train", *KEYS, "--data.root", dataset, "--run_dir", "runs/trained", "--test_untrained", "true")
    cli("test", "--config", "multigrain.yaml", "--data.root", dataset, "--run_dir", "runs/grain", *QUIET)
    cli("test", "--config", "multigrain.yaml", "--ckpt", "runs/trained/last.ckpt", "--run_dir", "runs/learned", *QUIET)
    for run in ("runs/trained", "runs/grain", "runs/learned"):
        assert differences(run, released / run) == []
        assert Path(run, "run.json").read_bytes() == (released / run / "run.json").read_bytes()
    assert Path("runs/trained/last.ckpt").read_bytes() == (released / "runs/trained/last.ckpt").read_bytes()


def test_its_checkpoints_open_in_python_and_are_exported(released, dataset):
    cli("export", "runs/trained/last.ckpt", "--out", "out")
    images, scores = zip(*json.loads(Path("matches.json").read_text()), strict=True)
    for source in ("runs/trained/last.ckpt", "out"):
        best = [ranking.matches[0] for ranking in Matcher(source).match(dataset, dataset).rankings]
        assert tuple(str(match.gallery.image) for match in best) == images
        assert [match.score for match in best] == pytest.approx(scores, abs=1e-2)
        assert all(0 < match.probability < 1 for match in best)
    fresh = GroupReID.from_config(resolve_run([read_layer(str(TINY[1])), ("test", {"run_dir": "runs/trained"})]))
    for model, path in (
        (GroupReID.load_from_checkpoint("runs/trained/last.ckpt"), None),
        (fresh, "runs/trained/last.ckpt"),
    ):
        (found,) = stock_trainer().test(model, GroupDataModule(dataset), ckpt_path=path)
        assert found["test/mAP"] == pytest.approx(metrics("runs/trained")["mAP"])
    assert len(record("runs/trained").seen) == len({row["image"] for row in rows_of(dataset)}) - 20 - 16


def test_its_unfinished_run_resumes_and_its_finished_one_is_extended(released, dataset, capsys):
    keys = *KEYS, "--data.root", dataset, "--test_untrained", "true"
    cli("train", *keys, "--run_dir", "unfinished")
    assert "Resuming after step 10 of 24" in capsys.readouterr().out and scores_in("unfinished") == scores_in(
        "runs/trained"
    )
    resumed, unbroken = weights("unfinished"), weights("runs/trained")
    # Sums are taken in another order, and Adam magnifies the rounding of a gradient that is otherwise zero. The neck
    # cancels the last bias, so that one moves by rounding alone.
    del resumed["encoder.backbone.norm.bias"], unbroken["encoder.backbone.norm.bias"]
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=2e-3)
    for _ in range(2):  # the second time, the folder is one that this release has written to
        cli("train", *keys, "--run_dir", "runs/trained", "--trainer.max_steps", 30)
    assert (record("runs/trained").step, record("runs/trained").extended_from) == (30, [24])


def test_its_results_share_a_row_with_new_ones_of_the_same_recipe(released, dataset):
    """The keys are those of the changelog's upgrade step."""
    earlier = re.search(r"```\n(.*?)```", (ROOT / "CHANGELOG.md").read_text(), re.S)[1].split()
    cli("train", *KEYS, "--data.root", dataset, "--run_dir", "runs/new", "--seed", 1, *earlier)
    cli("leaderboard", "runs")
    rows = csv.DictReader(Path("runs/leaderboard.csv").read_text().splitlines())
    assert {row["method"]: row["runs"] for row in rows} == {"tiny": "2", "multigrain": "1", "multigrain on tiny": "1"}


def test_its_run_on_a_table_without_a_split_goes_on_under_halves(released):
    keys = *TINY, "--data.root", "unsplit", "--run_dir", "halved"
    assert "--data.protocol halves" in refusal("test", "--ckpt", "halved/last.ckpt")
    assert "split: not given there, disjoint here" in refusal("train", *keys)
    cli("train", *keys, "--data.protocol", "halves")
    assert scores_in("halved") == scores_in(released / "halved")
    cli("train", *keys, "--data.protocol", "halves", "--trainer.max_steps", 6)
    assert record("halved").extended_from == [4]
