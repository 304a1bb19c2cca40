"""Real separate processes, on loopback: the same answer, and surviving a kill."""

import errno
import json
import os
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import wandb
from support import (
    TINY,
    cli,
    command,
    finish,
    fork,
    free_port,
    in_two_processes,
    metrics,
    record,
    refusal,
    rows_of,
    scores_in,
    wandb_pieces,
    wandb_records,
    weights,
    write_rows,
)

from grouprw import GroupReID
from grouprw.wandb_run import start_wandb

LONG = "--trainer.max_steps", 24, "--trainer.checkpoint_interval", 5, "--trainer.val_check_interval", 7


@pytest.fixture(scope="module")
def unbroken(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    cli("train", *TINY, *LONG, "--data.root", dataset, "--run_dir", folder)
    return folder


@pytest.fixture
def job():
    """The variables of a job whose scontrol only writes down what it is asked."""
    Path("scontrol").write_text('#!/bin/sh\necho "$@" >> scontrol.log\n')
    Path("scontrol").chmod(0o755)
    return {"SLURM_JOB_ID": "78", "PATH": f"{Path.cwd()}:{os.environ['PATH']}"}


@pytest.fixture
def odd(dataset):
    """19 test views, 9 of them queries."""
    rows = rows_of(dataset)
    dropped = next(row["image"] for row in rows if row["role"] == "query")
    return write_rows("odd", [row for row in rows if row["image"] != dropped])


def test_one_and_three_processes_give_the_same_gradients_and_metrics(odd):
    plain = "--data.augment", "null", "--model.encoder.drop_path", 0, "--trainer.max_steps", 1
    arguments = (
        "train",
        *TINY,
        "--data.root",
        odd,
        *plain,
        "--model.optimiser.lr",
        1e-7,
        "--model.optimiser.head_lr",
        1e-7,
    )
    cli(*arguments, "--run_dir", "one")
    assert "deprecated" not in finish(fork(command(*arguments, "--run_dir", "three", "--trainer.devices", 3)))
    # After one step, Adam's first moment is a tenth of the gradient.
    one, three = (
        torch.load(f"{run}/last.ckpt", weights_only=True)["optimizer_states"][0]["state"] for run in ("one", "three")
    )
    assert len(one) == len(three) > 80 and max(state["exp_avg"].abs().max() for state in one.values()) > 0.01
    for key in one:
        torch.testing.assert_close(three[key]["exp_avg"], one[key]["exp_avg"], rtol=1e-3, atol=2e-5)
    assert metrics("three")["queries"] == 9 and metrics("three")["f_score"] == metrics("one")["f_score"]
    assert scores_in("three") == pytest.approx(scores_in("one"))


def test_the_untrained_matcher_shares_its_work(odd):
    arguments = (
        "test",
        "--config",
        "multigrain.yaml",
        "--data.root",
        odd,
        "--wandb.mode",
        "disabled",
        "--model.shortlist",
        6,
    )
    cli(*arguments, "--run_dir", "one")
    in_two_processes(*arguments, "--run_dir", "two")
    assert (
        scores_in("two") == pytest.approx(scores_in("one")) and metrics("two")["f_score"] == metrics("one")["f_score"]
    )


def test_two_nodes_with_their_own_caches_train_to_the_end_on_a_read_only_dataset(dataset, tiny_dpt):
    depth = "--model.depth.source", "dpt", "--model.depth.model", tiny_dpt, "--model.depth.size", 64
    arguments = command("train", *TINY, *depth, "--data.root", dataset, "--run_dir", "run", "--trainer.num_nodes", 2)
    before, port = {path: path.stat().st_mtime_ns for path in [dataset, *dataset.rglob("*")]}, free_port()
    nodes = [fork(arguments, NODE_RANK=node, MASTER_PORT=port, GROUPRW_CACHE=f"cache{node}") for node in "01"]
    assert ["Test: Rank-1" in finish(node) for node in nodes] == [True, False]
    assert record("run").step == 4
    first, second = ({path.name for path in Path(f"cache{node}/depth").rglob("*.npz")} for node in "01")
    assert len(first) == len(second) == 34 and not first & second
    assert before == {path: path.stat().st_mtime_ns for path in [dataset, *dataset.rglob("*")]}


SABOTAGE = """
import os, signal, sys, torch
from grouprw.cli.main import main
from grouprw import GroupReID

moment, step, save = sys.argv[1], GroupReID.training_step, torch.save

def training_step(self, batch, batch_idx):
    if self.global_step == 12 and moment != "saving":
        os.kill(os.getpid(), getattr(signal, moment))
    return step(self, batch, batch_idx)

def half_save(checkpoint, file):
    if checkpoint["global_step"] == 15 and moment == "saving":
        file.write(b"PK half a checkpoint")
        file.flush()
        os.kill(os.getpid(), signal.SIGKILL)
    save(checkpoint, file)

GroupReID.training_step, torch.save = training_step, half_save
main(sys.argv[2:])
"""


@pytest.mark.parametrize(("moment", "saved"), [("SIGKILL", 10), ("saving", 10), ("SIGUSR1", 13), ("SIGTERM", 13)])
def test_a_stopped_run_resumes_to_the_weights_of_an_unbroken_one(moment, saved, dataset, unbroken, job, capsys):
    slurm = job | {"SLURM_JOB_ID": "80", "SLURM_ARRAY_JOB_ID": "77", "SLURM_ARRAY_TASK_ID": "3"}
    arguments = ["train", *map(str, (*TINY, *LONG)), "--data.root", str(dataset), "--run_dir", "run"]
    requeued, code = moment == "SIGUSR1", {"SIGUSR1": 0, "SIGTERM": 143}.get(moment, -signal.SIGKILL)
    finish(fork([sys.executable, "-c", SABOTAGE, moment, *arguments, "--wandb.mode", "offline"], **slurm), code)
    if code >= 0:
        assert [(piece.preempting, piece.exit, piece.resumes) for piece in wandb_pieces("run")] == [(True, 1, True)]
    assert [log.read_text() for log in Path().glob("*.log")] == ["requeue 77_3\n"] * requeued
    assert not Path("run/metrics.json").exists()
    cli(*arguments, "--data.workers", 1)
    assert f"Resuming after step {saved} of 24" in capsys.readouterr().out
    torch.testing.assert_close(weights("run"), weights(unbroken), rtol=0, atol=0)
    assert scores_in("run") == scores_in(unbroken) and not list(Path("run").glob(".*.partial"))


def test_a_signal_while_depth_is_computed_requeues(dataset, tiny_dpt, job):
    script = "import os, time; from grouprw.cli.main import main"
    script += "; from grouprw.perception.depth import DepthEstimator as D"
    script += f"; D.load = lambda _: (os.kill(os.getpid(), {signal.SIGUSR1.value}), time.sleep(999)); main()"
    depth = "--model.depth.source", "dpt", "--model.depth.model", tiny_dpt, "--model.depth.size", "64"
    keys = "train", *TINY, *depth, "--data.root", dataset, "--run_dir", "run", "--wandb.mode", "offline"
    finish(fork([sys.executable, "-c", script, *keys], GROUPRW_CACHE="cache", **job))
    assert Path("scontrol.log").read_text() == "requeue 78\n" and wandb_pieces("run")[0].preempting


PREEMPTION = """
import os, time, psutil
from grouprw.cli.main import main
from grouprw import GroupReID

def preempt(self):
    if self.global_step == 7:
        everyone = psutil.Process(), *psutil.Process().children(recursive=True)
        os.system("kill " + " ".join(str(process.pid) for process in everyone))
        time.sleep(1)
    start(self)

start, GroupReID.on_validation_epoch_start = GroupReID.on_validation_epoch_start, preempt
main()
"""


def test_sigterm_to_the_loaders_and_wandb_too_in_a_validation_saves_the_next_step(dataset):
    keys = "train", *TINY, *LONG, "--data.root", dataset, "--run_dir", "run", "--data.workers", 1
    printed = finish(fork([sys.executable, "-c", PREEMPTION, *map(str, keys), "--wandb.mode", "offline"]), 143)
    assert record("run").step == 8 and wandb_pieces("run")[-1].preempting and "Traceback" not in printed


def test_two_slurm_tasks_agree_to_requeue_when_one_is_signalled(dataset, job):
    job |= {"SLURM_NTASKS": "2", "SLURM_NODEID": "0", "MASTER_PORT": free_port()}
    options = "--trainer.devices", 2, "--trainer.max_steps", 100_000, "--trainer.checkpoint_interval", 100_000
    arguments = command("train", *TINY, "--data.root", dataset, "--run_dir", "run", *options)
    tasks = [fork(arguments, SLURM_PROCID=rank, SLURM_LOCALID=rank, **job) for rank in "01"]
    deadline = time.monotonic() + 200
    while not list(Path("run").glob("logs/*/metrics.csv")) and tasks[0].poll() is None and time.monotonic() < deadline:
        time.sleep(0.1)
    tasks[1].send_signal(signal.SIGUSR1)
    for task in tasks:
        finish(task)
    assert Path("scontrol.log").read_text() == "requeue 78\n" and record("run").step >= 2


def test_a_full_disk_stops_clearly_and_keeps_the_last_checkpoint(dataset, monkeypatch):
    save = torch.save

    def filling(checkpoint, file):
        if checkpoint["global_step"] > 5:
            file.write(b"PK")
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        save(checkpoint, file)

    monkeypatch.setattr(torch, "save", filling)
    assert "No space left" in refusal("train", *TINY, *LONG, "--data.root", dataset, "--run_dir", "run")
    assert record("run").step == 5 and not list(Path("run").glob(".*.partial"))


@pytest.mark.parametrize("poisoned", ["loss", "gradient"])
def test_a_non_finite_step_stops_clearly_and_keeps_the_last_checkpoint(poisoned, dataset, monkeypatch):
    step = GroupReID.training_step

    def poison(self, batch, batch_idx):
        loss = step(self, batch, batch_idx)
        if self.global_step == 9 and poisoned == "loss":
            loss = loss * torch.nan
        elif self.global_step == 9:
            self.matcher.bias.register_hook(lambda gradient: gradient * torch.nan)
        return loss

    monkeypatch.setattr(GroupReID, "training_step", poison)
    assert "finite by step 10" in refusal("train", *TINY, *LONG, "--data.root", dataset, "--run_dir", "run")
    assert record("run").step == 5
    assert all(tensor.isfinite().all() for tensor in weights("run").values())


def wandb_keys(folder, kind):
    records = [entry for path in Path(folder).rglob("*.wandb") for entry in wandb_records(path)]
    items = {
        "history": lambda r: r.history.item,
        "summary": lambda r: r.summary.update,
        "config": lambda r: r.run.config.update,
    }
    return {item.key or item.nested_key[0] for entry in records for item in items[kind](entry)}


def test_wandb_goes_offline_by_itself_and_records_the_keys_and_no_picture(dataset, monkeypatch):
    monkeypatch.delenv("WANDB_MODE")  # no login and no terminal
    home = {
        "HOME": str(Path.cwd()),
        "NETRC": str(Path.cwd() / "none"),
        "WANDB_BASE_URL": f"http://127.0.0.1:{free_port()}",
    }
    finish(fork(command("train", *TINY, "--data.root", dataset, "--run_dir", "run", "--wandb.mode", "auto"), **home))
    losses = {f"loss/{name}" for name in ("total", "circle", "correspondence", "identity", "triplet")}
    others = {"lr/backbone", "lr/head", "throughput/crops_per_second", "memory/gigabytes", "walk/dropped"}
    assert wandb_keys("run", "history") >= losses | others | {"val/rank1", "val/rank5", "val/mAP", "test/cmc_table"}
    assert wandb_keys("run", "history") >= {"test/breakdown", "test/breakdown_plot_table"}
    assert wandb_keys("run", "config") >= {"code_version", "model.encoder.backbone", "data.groups_per_batch"}
    assert list(Path("run/wandb").glob("offline-run-*")) and list(Path("run/figures").iterdir())
    assert not [path for path in Path("run/wandb").rglob("*") if path.suffix in (".jpg", ".png")]

    monkeypatch.setenv("WANDB_MODE", "offline")
    cli("train", *TINY, "--data.root", dataset, "--run_dir", "run", "--wandb.mode", "offline")
    ids = [path.name.rsplit("-", 1)[1] for path in Path("run/wandb").glob("offline-run-*")]
    assert ids == [json.loads(Path("run/run.json").read_text())["id"]] * 2

    cli("test", "--config", "multigrain.yaml", "--data.root", dataset, "--run_dir", "grain", "--wandb.pictures", "true")
    summary = {f"test/{key}" for key in ("rank1", "rank5", "rank10", "rank20", "mAP", "f_score")}
    assert wandb_keys("run", "summary") >= summary and wandb_keys("grain", "summary") >= summary
    assert "figures/worst" in wandb_keys("grain", "history")


def test_a_logged_in_run_that_cannot_reach_wandb_goes_offline(monkeypatch, capsys):
    def init(mode, **_):
        if mode == "online":
            raise wandb.errors.CommError("timed out")
        return mode

    monkeypatch.setattr(wandb, "setup", lambda: SimpleNamespace(settings=SimpleNamespace(mode="online")))
    for name, stand_in in (("init", init), ("login", lambda **_: True), ("teardown", lambda: None)):
        monkeypatch.setattr(wandb, name, stand_in)
    assert start_wandb(Path(), "project", offline=False) == "offline"
    assert "logged offline" in capsys.readouterr().err
