"""A checkpoint imports only the modules that the user has named."""

import sys
from pathlib import Path

import pytest
import torch
from support import QUIET, TINY, append, cli, metrics, refusal, scores_in, stock_trainer

from grouprw import GroupDataModule, GroupReID, InputError, Matcher


def forged(trained, keys):
    stored = torch.load(trained / "last.ckpt")
    config = stored["grouprw"]["config"]
    slots = tuple(key.removesuffix("class_path") for key in keys)
    stored["grouprw"]["config"] = {key: config[key] for key in config if not key.startswith(slots)} | keys
    stored["grouprw"]["standalone_args"]["backbone_args"] = stored["grouprw"]["config"].pop("backbone_args", None)
    torch.save(stored, "forged.ckpt")
    return "forged.ckpt"


TRAP = {"class_path": "trap.Trap"}


@pytest.mark.parametrize(
    "keys",
    [
        {"model.matcher.class_path": "trap.Trap"},
        {"model.encoder.class_path": "trap.Trap"},
        {"model.matcher.class_path": "mine.Mean", "model.matcher.init_args.scale": [{"inner": TRAP}]},
        {"model.matcher.class_path": "grouprw.AssignmentMatcher", "model.matcher.init_args.level": TRAP},
        {"backbone_args": {"embed_layer": TRAP}},
        {"model.matcher.class_path": "grouprw.GroupReID", "model.matcher.init_args.matcher": "trap.Trap"},
        {"model.matcher.class_path": "mine.nn.Linear"},
        {"model.matcher.class_path": "mine.Popen", "model.matcher.init_args.args": ["mkdir", "sprung"]},
    ],
    ids=str,
)
def test_a_checkpoint_imports_nothing_that_the_user_has_not_named(keys, trained, dataset, mine):
    Path("trap.py").write_text("import os; os.mkdir('sprung')")
    append("from subprocess import Popen")
    path, trust = forged(trained, keys), ("--trust", "mine")
    for arguments in (
        ("test", "--ckpt", path),
        ("export", path, "--out", "out"),
        ("match", dataset, dataset, "--ckpt", path, "--out", "out"),
    ):
        assert "--trust" in refusal(*arguments, *trust)
    for opener in (Matcher, GroupReID.load_from_checkpoint):
        with pytest.raises(InputError, match="--trust"):
            opener(path, trust="mine")
    assert not Path("sprung").exists()


def test_a_checkpoints_loss_callbacks_and_reader_are_not_imported_unasked(trained, dataset, mine):
    Path("trap.py").write_text("import os; os.mkdir('sprung')")
    path = forged(
        trained,
        {"model.loss.class_path": "trap.Trap", "trainer.callbacks": [TRAP], "data.reader.class_path": "trap.read"},
    )
    assert "--trust trap" in refusal("test", "--ckpt", path)
    cli("test", "--ckpt", path, "--data.format", "csv", "--run_dir", "run", *QUIET)
    cli("train", *TINY, "--data.root", dataset, "--init_from", path)
    assert scores_in("run") == scores_in(trained)
    with pytest.raises(InputError, match="--trust trap"):
        stock_trainer(max_steps=1).fit(GroupReID.load_from_checkpoint(path), GroupDataModule(dataset))
    with pytest.raises(InputError, match="--trust trap"):
        stock_trainer().test(GroupReID.load_from_checkpoint(path), GroupDataModule.load_from_checkpoint(path))
    assert not Path("sprung").exists()


def test_a_module_is_named_by_trust_or_by_any_class_path_of_the_config(dataset, mine):
    cli("train", *TINY, "--data.root", dataset, "--run_dir", "run", "--model.encoder", "mine.Stripes")
    del sys.modules["mine"]
    assert "--trust mine" in refusal("test", "--ckpt", "run/last.ckpt") and "mine" not in sys.modules
    cli("test", "--ckpt", "run/last.ckpt", "--trust", "mine", "--run_dir", "trusted", *QUIET)
    cli("test", "--ckpt", "run/last.ckpt", "--model.matcher", "mine.Mean", "--run_dir", "named", *QUIET)
    cli("test", "--ckpt", "run/last.ckpt", "--trust", "mine", "--config", "multigrain", "--run_dir", "grain", *QUIET)
    assert scores_in("trusted") == scores_in("run")
    assert [metrics(run)["name"] for run in ("named", "grain")] == ["Mean on tiny", "multigrain on tiny"]
