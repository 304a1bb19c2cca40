"""The commands on a real GPU, where there is one. Each starts as a process, since the other tests must see none."""

import csv
import os
import shutil
from pathlib import Path

import pytest
from support import (
    METHODS,
    QUIET,
    TINY,
    cli,
    command,
    finish,
    free_port,
    logged,
    metrics,
    record,
    rows_of,
    scores_in,
    start,
    weights,
    write_rows,
)

GPUS = os.environ["GPUS_OF_THE_TESTS"]
pytestmark = pytest.mark.skipif(
    not (GPUS and shutil.which("nvidia-smi") and Path("/dev/nvidiactl").exists()), reason="no GPU"
)
ONE = "--trainer.accelerator", "gpu", "--trainer.devices", 1


def on_gpu(*arguments):
    return finish(start(command(*arguments), CUDA_VISIBLE_DEVICES=GPUS, MASTER_PORT=free_port()))


@pytest.mark.parametrize(
    "keys",
    [
        ("--trainer.precision", "bf16-mixed"),
        ("--trainer.precision", "16-mixed"),
        ("--trainer.precision", "auto", "--trainer.strategy", "ddp"),
        ("--trainer.precision", "auto", "--model.encoder.compile", "true"),
    ],
    ids=["bf16", "fp16", "nccl", "compiled"],
)
def test_training_learns_and_is_resumed(keys, dataset, tiny_dpt, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    keys += "--model.depth.source", "dpt", "--model.depth.model", tiny_dpt, "--model.depth.size", 64
    keys += *TINY, *ONE, "--data.root", dataset, "--run_dir", "run"
    on_gpu("train", *keys, "--trainer.max_steps", 20)
    assert "Resuming after step 20" in on_gpu("train", *keys, "--trainer.max_steps", 60)
    losses = list(logged("run", "loss/total").values())
    assert record("run").step == 60 and sum(losses[-5:]) < sum(losses[:5])
    assert all(tensor.isfinite().all() for tensor in weights("run").values())


def test_people_without_labels_are_linked(dataset):
    root = write_rows("bare", [row | {"person": ""} for row in rows_of(dataset)])
    on_gpu("train", *TINY, *ONE, "--data.root", root, "--run_dir", "run", "--trainer.max_steps", 20)
    assert max(logged("run", "loss/identity").values()) > 0


@pytest.mark.parametrize("method", METHODS)
def test_a_test_gives_the_figures_of_a_cpu(method, trained, dataset, mine):
    keys = *(str(key).format(trained / "last.ckpt") for key in METHODS[method]), "--data.root", dataset, *QUIET
    cli("test", *keys, "--run_dir", "cpu")
    on_gpu("test", *keys, *ONE, "--run_dir", "gpu")
    assert scores_in("gpu") == pytest.approx(scores_in("cpu"), abs=0.5)
    assert metrics("gpu")["open_set"] == pytest.approx(metrics("cpu")["open_set"])


def test_match_gives_the_answers_of_a_cpu(trained, dataset, monkeypatch):
    sides = [
        write_rows(role, [row for row in rows_of(dataset) if row["role"] == role]) for role in ("query", "gallery")
    ]
    found = []
    for name, run in (("cpu", cli), ("gpu", on_gpu)):
        monkeypatch.setenv("GROUPRW_CACHE", f"{name}-cache")
        run("match", *sides, "--ckpt", trained / "last.ckpt", "--top", 1, "--out", name)
        rows = csv.DictReader(Path(name, "matches.csv").read_text(encoding="utf-8-sig").splitlines())
        found.append([float(row["probability"]) for row in rows])
    assert found[1] == pytest.approx(found[0], abs=0.1) != []
