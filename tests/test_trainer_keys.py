"""The Trainer's arguments as keys of train.py: best and last checkpoints, early stopping, and longer runs."""

import json
import math
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback
from support import (
    QUIET,
    TINY,
    cli,
    logged,
    metrics,
    record,
    refusal,
    rows_of,
    scores_in,
    stock_trainer,
    weights,
    write_rows,
)

from grouprw import GroupDataModule, GroupReID, InputError
from grouprw.config.layers import resolve
from grouprw.runs import trainer as trainer_module
from grouprw.training.checkpoint import read_checkpoint

STOPPING = "[{class_path: EarlyStopping, init_args: {monitor: val/mAP, mode: max, patience: 2, min_delta: 100}}]"


class Spy(Callback):
    steps: list
    copy_to = None

    def on_train_start(self, trainer, module):
        Spy.steps, self.batches = [], []

    def on_train_batch_start(self, trainer, module, batch, _):
        self.batches.append(batch.number)
        if Spy.copy_to and Path("run/last.ckpt").exists():
            unheld = shutil.ignore_patterns(".lease")
            shutil.copytree("run", f"{Spy.copy_to}{record('run').step}", ignore=unheld, dirs_exist_ok=True)

    def on_before_zero_grad(self, trainer, module, optimiser):
        gradients = [each.grad for each in module.parameters() if each.grad is not None]
        self.norm = float(torch.nn.utils.get_total_norm(gradients))

    def on_before_optimizer_step(self, trainer, module, optimiser):
        Spy.steps.append({"batches": self.batches, "rate": optimiser.param_groups[-1]["lr"], "norm": self.norm})
        self.batches = []


@pytest.fixture
def train(dataset):
    def run(*keys, folder="run", spied=False):
        spy = ("--trainer.callbacks", f"{__name__}.Spy") * spied
        cli("train", *TINY, "--data.root", dataset, "--run_dir", folder, *spy, *keys)

    return run


@pytest.mark.parametrize("precision", ["32", "bf16-mixed"])
def test_gradients_are_clipped(precision, train):
    train("--trainer.gradient_clip_val", "1e-2", "--trainer.precision", precision, spied=True)
    assert [step["norm"] for step in Spy.steps[1:]] == pytest.approx([0.01] * 3, rel=1e-3)
    assert metrics("run")["recipe"]["trainer.gradient_clip_val"] == 0.01


def test_intervals_count_optimiser_steps_when_batches_are_accumulated(train):
    train("trainer.accumulate_grad_batches", 2, "trainer.max_steps", 5, "trainer.val_check_interval", 2, spied=True)
    assert [step["batches"] for step in Spy.steps] == [[0, 1], [2, 3], [4, 5], [6, 7], [8, 9]]
    assert list(logged("run", "loss/total")) == list(logged("run", "val/mAP")) == [2, 4, 5]


@pytest.mark.parametrize(
    ("keys", "steps"),
    [
        (("trainer.check_val_every_n_epoch", 2), [6, 8]),
        (("trainer.val_check_interval", 0.7), [2, 5, 8]),
        (("trainer.val_check_interval", "10:00:00:00"), [8]),
        (("trainer.limit_val_batches", 0), []),
        (("trainer.num_sanity_val_steps", 2), [8]),
        (("trainer.max_epochs", 2), [6]),
        (("trainer.max_epochs", 2, "trainer.limit_train_batches", 2), [4]),
    ],
)
def test_validation_comes_when_asked_and_after_the_last_step(keys, steps, train):
    train("--trainer.max_steps", 8, *keys)
    assert list(logged("run", "val/mAP")) == steps
    assert Path("run/best.ckpt").exists() == bool(steps)


def test_log_entries_are_means_since_the_last(train):
    train("--trainer.log_every_n_steps", 1, folder="each")
    train("--trainer.log_every_n_steps", 3)
    each = logged("each", "loss/total")
    assert logged("run", "loss/total") == pytest.approx({3: (each[1] + each[2] + each[3]) / 3, 4: each[4]})


@pytest.mark.parametrize(("accumulated", "epochs"), [(1, "null"), (1, 3), (2, 4)])
def test_a_run_resumes_exactly_from_any_step(accumulated, epochs, train, dataset, monkeypatch):
    keys = "data.root", write_rows("untested", [row for row in rows_of(dataset) if row["split"] == "train"])
    keys += "model.encoder.backbone_args", "{depth: 2}", "trainer.max_steps", 9, "trainer.max_epochs", epochs
    keys += "trainer.checkpoint_interval", 1, "trainer.val_check_interval", 2
    monkeypatch.setattr(Spy, "copy_to", "at")
    train(*keys, "trainer.accumulate_grad_batches", accumulated, spied=True)
    monkeypatch.setattr(Spy, "copy_to", None)
    for step in range(1, 8):
        shutil.rmtree(f"at{step}/logs", ignore_errors=True)
        train(*keys, "trainer.accumulate_grad_batches", accumulated, folder=f"at{step}", spied=True)
        torch.testing.assert_close(weights(f"at{step}"), weights("run"), rtol=0, atol=0)
        assert logged(f"at{step}", "val/mAP") == {at: mAP for at, mAP in logged("run", "val/mAP").items() if at > step}
        assert read_checkpoint(f"at{step}/best.ckpt").record.step == read_checkpoint("run/best.ckpt").record.step


class BadEnding(Callback):
    """Makes the last validation the worst, which would otherwise be a matter of rounding."""

    def on_validation_epoch_end(self, trainer, module):
        if trainer.global_step == trainer.max_steps:
            module.results = replace(module.results, mean_ap=0.0)


def test_the_best_checkpoint_is_kept_and_the_last_is_tested(train):
    keys = "--model.optimiser.lr", 0.05, "--trainer.callbacks", f"{__name__}.BadEnding"
    train("--trainer.max_steps", 12, "--trainer.val_check_interval", 1, *keys)
    validated, best = logged("run", "val/mAP"), read_checkpoint("run/best.ckpt").record
    assert best.step == max(validated, key=validated.get) < 12 == record("run").step == metrics("run")["step"]
    for name in ("best", "last"):
        cli("test", "--ckpt", f"run/{name}.ckpt", "--run_dir", name, *QUIET)
    assert scores_in("last") == scores_in("run") != scores_in("best")
    assert metrics("best")["recipe"]["trained_steps"] == "best on validation"


def test_a_run_that_stopped_early_is_finished(train, capsys):
    keys = "--trainer.max_steps", 50, "--trainer.val_check_interval", 2, "--trainer.callbacks", STOPPING
    train(*keys)
    before, found = Path("run/last.ckpt").read_bytes(), metrics("run")
    assert (record("run").step, found["step"], found["recipe"]["trained_steps"]) == (6, 6, "stopped early")
    train(*keys)
    assert Path("run/last.ckpt").read_bytes() == before and metrics("run")["recipe"] == found["recipe"]
    assert metrics("run")["seconds"]["train"] == found["seconds"]["train"]
    cli("test", "--ckpt", "run/last.ckpt", "--run_dir", "again", *QUIET)
    assert metrics("again")["recipe"] == found["recipe"]


@pytest.mark.parametrize("first", [4, 6])
def test_a_finished_run_is_extended_on_the_longer_schedule(first, train, dataset):
    train("--trainer.max_steps", first, "trainer.accumulate_grad_batches", 2, spied=True)
    before = metrics("run")
    train("--trainer.max_steps", 10, "trainer.accumulate_grad_batches", 2, spied=True)
    assert [step["batches"] for step in Spy.steps] == [[2 * step, 2 * step + 1] for step in range(first, 10)]
    rates = [5e-3 * (1 + math.cos(math.pi * step / 10)) / 2 for step in range(first, 10)]
    assert [step["rate"] for step in Spy.steps] == pytest.approx(rates)
    assert metrics("run")["recipe"]["extended_from"] == [first] and record("run").step == 10
    assert json.loads(Path(f"run/metrics-{first}-steps.json").read_text()) == before
    shorter = "trainer.max_steps", 8, "trainer.accumulate_grad_batches", 2, "trainer.callbacks", f"{__name__}.Spy"
    assert "max_steps: 10 there, 8 here" in refusal("train", *TINY, "data.root", dataset, "run_dir", "run", *shorter)


def test_averaged_weights_are_what_is_validated_saved_and_tested(train):
    train("--trainer.max_steps", 12, "--trainer.callbacks", "{class_path: EMAWeightAveraging, init_args: {decay: 0.9}}")
    stored, data = torch.load("run/last.ckpt"), GroupDataModule.load_from_checkpoint("run/last.ckpt")
    model, trainer = GroupReID.load_from_checkpoint("run/last.ckpt"), stock_trainer()
    assert trainer.validate(model, data)[0]["val/mAP"] == pytest.approx(logged("run", "val/mAP")[12])
    assert "averaging_state" in stored
    assert trainer.test(model, data)[0]["test/mAP"] == pytest.approx(metrics("run")["mAP"])


def test_what_needs_validation_is_refused_without_it(dataset, trained):
    keys = "--data.root", dataset, "--data.val_share", 0, "--trainer.callbacks", STOPPING
    assert "needs validation groups" in refusal("train", *TINY, *keys)
    with pytest.raises(InputError, match="needs validation groups"):
        stock_trainer().validate(GroupReID.load_from_checkpoint(trained / "last.ckpt"), GroupDataModule(dataset))


def test_a_trial_run_writes_nothing(train, capsys):
    train("--trainer.fast_dev_run", "true", spied=True)
    assert len(Spy.steps) == 1 and not list(Path().iterdir()) and "Rank-1" not in capsys.readouterr().out


def test_own_loggers_checkpoints_and_a_profiler_join_the_runs(train):
    Path("more.yaml").write_text("""
trainer:
  logger: {class_path: CSVLogger, init_args: {save_dir: mine}}
  profiler: {class_path: lightning.pytorch.profilers.SimpleProfiler, init_args: {dirpath: ., filename: profile}}
  callbacks: [LearningRateMonitor, {class_path: ModelCheckpoint, init_args: {dirpath: saved, every_n_train_steps: 3}}]
""")
    train("--config", "more.yaml")
    assert "loss/total" in Path("mine/lightning_logs/version_0/metrics.csv").read_text() and logged("run", "test/mAP")
    assert "training_step" in Path("fit-profile.txt").read_text()
    assert [read_checkpoint(path).record.step for path in Path("saved").iterdir()] == [3] and record("run").step == 4


def test_a_run_can_do_without_logs_and_checkpoints(train):
    train("trainer.logger", "false", "trainer.enable_checkpointing", "false", "trainer.enable_progress_bar", "false")
    results = {"figures", "metrics.json", "scores.npz", "queries.csv", "breakdown.csv"}
    assert {path.name for path in Path("run").glob("[!.]*")} == {"config.yaml", "run.json"} | results


def test_a_list_of_gpus_reaches_the_trainer(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    config = resolve([("", {"trainer.devices": [0, 2], "trainer.precision": "16-mixed"})])
    placed = trainer_module.hardware_arguments(config, {})
    assert (placed["accelerator"], placed["devices"], type(placed["strategy"]).__name__) == (
        "cuda",
        [0, 2],
        "DDPStrategy",
    )


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("limit_test_batches", 0.5, "every figure too high"),
        ("precision", "bf16-true", "only in 32 bits"),
        ("precision", "12", "Precision '12' is invalid"),
        ("strategy", "ddp_spawn", "Use ddp"),
        ("strategy", "nonesuch", "invalid strategy name"),
        ("barebones", "true", "write down a run's result"),
        ("devices", "[0,2]", "names GPUs"),
        ("gradient_clip", 1, "did you mean trainer.gradient_clip_val?"),
        ("accumulate_grad_batches", "two", "is 'two'"),
        ("accumulate_grad_batches", 0, "at least 1"),
        ("val_check_interval", "often", "often"),
        ("callbacks", "{class_path: StochasticWeightAveraging, init_args: {swa_lrs: 0.1}}", "would not hold"),
        ("callbacks", "Nonesuch", "not a class path"),
        ("callbacks", "torch.nn.ReLU", "trainer.callbacks is"),
        ("callbacks", "EarlyStopping", "'monitor'"),
        ("callbacks", STOPPING.replace("val/", "test/"), "choose weights on the test split"),
        ("callbacks", "{class_path: EarlyStopping, monitor: val/mAP}", "belongs under init_args"),
    ],
)
def test_a_wrong_argument_is_refused_before_anything_is_written(key, value, cause, dataset):
    assert cause in refusal("train", *TINY, "--data.root", dataset, f"--trainer.{key}", value)
    assert not Path("checkpoints").exists()
