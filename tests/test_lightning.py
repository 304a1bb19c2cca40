"""GroupReID and GroupDataModule under a stock Trainer."""

import math
import sys
from pathlib import Path

import pytest
import torch
from lightning.pytorch import Callback, seed_everything
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from support import QUIET, TINY, cli, finish, fork, metrics, rows_of, scores_in, stock_trainer, weights, write_rows
from torch.utils._python_dispatch import TorchDispatchMode

from grouprw import GroupDataModule, GroupReID, InputError, Matcher

CONFIG = TINY[1]


def tiny(**sections):
    torch.manual_seed(0)
    keys = GroupReID.from_config(CONFIG).settings.model_dump()
    torch.manual_seed(0)
    return GroupReID(**keys | {name: keys[name] | given for name, given in sections.items()})


@pytest.fixture
def data(dataset):
    return GroupDataModule.from_config(CONFIG, dataset)


def test_a_stock_trainer_gives_the_result_of_test_py(dataset, trained):
    model = GroupReID.load_from_checkpoint(trained / "last.ckpt")
    (found,) = stock_trainer().test(model, datamodule=GroupDataModule(dataset))
    names = "rank1", "rank5", "rank10", "rank20", "mAP", "f_score"
    assert found == pytest.approx({f"test/{name}": float(metrics(trained)[name]) for name in (*names, "cameras_known")})
    (found,) = stock_trainer().validate(model, datamodule=GroupDataModule.load_from_checkpoint(trained / "last.ckpt"))
    assert found.keys() == {f"val/{name}" for name in names}


def test_the_untrained_matcher_runs_under_the_same_trainer(dataset):
    cli("test", "--config", "multigrain.yaml", "--data.root", dataset, "--run_dir", "run", "--wandb.mode", "disabled")
    (found,) = stock_trainer().test(GroupReID.from_config("multigrain.yaml"), datamodule=GroupDataModule(dataset))
    assert found["test/mAP"] == pytest.approx(metrics("run")["mAP"])


def test_a_stock_fit_ends_with_the_weights_of_train_py_and_its_checkpoint_works_everywhere(data, dataset, trained):
    trainer = stock_trainer(max_steps=40, val_check_interval=20, check_val_every_n_epoch=None)
    trainer.fit(model := tiny(), datamodule=data)
    torch.testing.assert_close(model.state_dict(), weights(trained), rtol=0, atol=0)
    assert {"loss/total", "loss/circle", "walk/dropped", "val/mAP"} <= trainer.callback_metrics.keys()
    trainer.save_checkpoint("mine.ckpt")
    cli("test", "--ckpt", "mine.ckpt", "--run_dir", "run", *QUIET)
    assert scores_in("run") == scores_in(trained) and metrics("run")["open_set"] == metrics(trained)["open_set"]
    assert Matcher("mine.ckpt").match(dataset, dataset, top=1).rankings[0].found is not None
    assert GroupReID.load_from_checkpoint("mine.ckpt").hparams["encoder"]["parts"] == 2


def test_a_config_with_init_from_gives_those_weights(trained):
    Path("mine.yaml").write_text(f"{CONFIG.read_text()}init_from: {trained / 'last.ckpt'}")
    assert torch.equal(GroupReID.from_config("mine.yaml").matcher.bias, weights(trained)["matcher.bias"])


def test_predict_and_forward_give_each_test_views_features(data, trained):
    model = GroupReID.load_from_checkpoint(trained / "last.ckpt")
    batches = stock_trainer().predict(model, datamodule=data)
    positions, sizes, features = (
        torch.cat([each[key] for each in batches]) for key in ("positions", "sizes", "features")
    )
    assert sorted(positions.tolist()) == list(range(20))
    assert sizes.tolist() == [len(data.dataset.test[position]) for position in positions]
    alone = GroupDataModule(data.settings.root)
    with pytest.raises(InputError, match=r"data\.needs = model\.needs"):
        alone.test_dataloader()
    alone.needs = model.needs
    torch.testing.assert_close(torch.cat([model.eval()(batch) for batch in alone.test_dataloader()]), features)
    assert model(next(iter(alone.train_dataloader()))).shape[1:] == (3, 64) == model.feature_shape


class Batches(Callback):
    def __init__(self):
        self.numbers, self.groups, self.rates = [], {}, []

    def on_train_batch_start(self, trainer, module, batch, _):
        self.numbers.append(batch.number)
        self.groups.setdefault(trainer.current_epoch, set()).update(batch.groups.tolist())
        self.rates.append([group["lr"] for group in trainer.optimizers[0].param_groups])


def test_an_epoch_shows_every_group_and_seed_everything_decides_the_batches(data, dataset, monkeypatch):
    stock_trainer(max_epochs=2, callbacks=[seen := Batches()]).fit(tiny(), datamodule=data)
    assert seen.numbers == list(range(6)) and seen.groups == {epoch: set(range(8)) for epoch in (0, 1)}
    stock_trainer(max_epochs=2, overfit_batches=2, callbacks=[seen := Batches()]).fit(tiny(), datamodule=data)
    assert seen.numbers == [0, 1, 0, 1]
    for name in ("PL_GLOBAL_SEED", "PL_SEED_WORKERS"):
        monkeypatch.setenv(name, "0")
    seed_everything(5)
    assert GroupDataModule(dataset).seed == 5


@pytest.mark.parametrize("schedule", ["cosine", "constant"])
def test_the_rates_follow_the_schedule_and_fall_from_layer_to_layer(schedule, data):
    model = tiny(optimiser={"warmup": 0.25, "schedule": schedule, "layer_decay": 0.5})
    stock_trainer(max_steps=12, callbacks=[seen := Batches()]).fit(model, datamodule=data)
    falling = [(1 + math.cos(math.pi * step / 12)) / 2 if schedule == "cosine" else 1 for step in range(12)]
    shares = [1 / 3, 2 / 3, *falling[2:]]
    assert [rates[-1] for rates in seen.rates] == pytest.approx([5e-3 * share for share in shares])
    assert sorted(set(seen.rates[2][:-1]))[-3:] == pytest.approx([2e-3 * shares[2] / 2**n for n in (2, 1, 0)])


def test_only_the_heads_take_their_betas(data):
    model = tiny(optimiser={"head_betas": [0.5, 0.6]})
    (trainer := stock_trainer(max_steps=1)).fit(model, datamodule=data)
    *backbone, heads = trainer.optimizers[0].param_groups
    assert {group["betas"] for group in backbone} == {(0.9, 0.999)} and heads["betas"] == (0.5, 0.6)
    assert any(model.matcher.bias is parameter for parameter in heads["params"])


@pytest.mark.parametrize("step", [2, 3, 4])
def test_lightnings_own_checkpoints_resume_to_the_weights_of_an_unbroken_fit(step, data):
    saver = ModelCheckpoint("saved", "{step}", every_n_train_steps=1, save_top_k=-1)
    stock_trainer(max_steps=8, callbacks=[saver], enable_checkpointing=True).fit(unbroken := tiny(), datamodule=data)
    stock_trainer(max_steps=8).fit(resumed := tiny(), datamodule=data, ckpt_path=f"saved/step={step}.ckpt")
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_lightnings_own_callbacks_stop_early_and_bring_back_the_best(data):
    best = ModelCheckpoint("saved", monitor="val/mAP", mode="max")
    stopping = EarlyStopping("val/mAP", mode="max", patience=2, min_delta=100)
    trainer = stock_trainer(max_epochs=50, callbacks=[best, stopping], enable_checkpointing=True)
    trainer.fit(tiny(), datamodule=data)
    assert trainer.current_epoch == 3
    for found in (
        trainer.validate(datamodule=data, ckpt_path="best"),
        stock_trainer().validate(tiny(), data, best.best_model_path),
    ):
        assert found[0]["val/mAP"] == pytest.approx(float(best.best_model_score))


def test_a_loaded_model_trains_on_and_remembers_what_it_has_seen(dataset, trained):
    model = GroupReID.load_from_checkpoint(trained / "last.ckpt")
    rows = [row | {"person": row["person"] if row["person"] < "020" else ""} for row in rows_of(dataset)]
    stock_trainer(max_steps=1).fit(
        model, datamodule=(other := GroupDataModule(write_rows("other", rows), link_people=False))
    )
    assert model.loss.prototypes.shape[1] == len(other.identities) <= 10
    with pytest.raises(InputError, match="was trained on"):
        stock_trainer().test(model, datamodule=GroupDataModule(dataset, protocol="halves"))


@pytest.mark.parametrize(
    ("arguments", "cause"), [({"limit_test_batches": 1}, "too high"), ({"precision": "bf16-true"}, "32 bits")]
)
def test_a_stock_trainer_is_refused_what_would_make_a_result_wrong(arguments, cause, data):
    with pytest.raises(InputError, match=cause):
        stock_trainer(**arguments).test(tiny(), datamodule=data)


SCRIPT = """
import json, sys, lightning, torch
from grouprw import GroupDataModule, GroupReID

if __name__ == "__main__":
    torch.manual_seed(0)
    model, data = GroupReID.from_config(sys.argv[1]), GroupDataModule.from_config(*sys.argv[1:3])
    trainer = lightning.Trainer(max_steps=4, devices=2, strategy=sys.argv[3], logger=False)
    trainer.fit(model, datamodule=data)
    found = trainer.test(model, datamodule=data)
    if trainer.is_global_zero:
        torch.save((found, model.state_dict()), "found.pt")
"""


@pytest.mark.parametrize("strategy", ["ddp", "ddp_spawn"])
def test_a_stock_trainer_with_two_processes_counts_every_view_once(strategy, data, dataset):
    Path("script.py").write_text(SCRIPT)
    finish(fork([sys.executable, "-m", "script", CONFIG, dataset, strategy]))
    found, state = torch.load("found.pt")
    (model := tiny()).load_state_dict({name: state[name] for name in state if not name.startswith("loss.")})
    assert int(model.neck.norm.num_batches_tracked) == 4
    assert found[0] == pytest.approx(stock_trainer().test(model, datamodule=data)[0])


class ReadBacks(TorchDispatchMode):
    """The operations whose result, or whose shape, a host could know only by waiting for its device."""

    def __init__(self):
        super().__init__()
        self.found, self.count = [], 0

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        self.count += 1
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(operation.tags)
        if operation is torch.ops.aten.index.Tensor:
            waits = any(index is not None and index.dtype == torch.bool for index in arguments[1])
        if waits and "output_size" not in (options or {}):
            self.found.append(operation)
        return operation(*arguments, **options or {})


@pytest.mark.parametrize(
    "matcher",
    [{}, {"selection": "paper", "assignment": False, "attention": "features"}, {"selection": "none", "rounds": 0}],
)
def test_a_training_step_reads_nothing_back_and_reaches_every_weight(matcher, data, monkeypatch):
    watch, step, model = ReadBacks(), GroupReID.training_step, tiny(matcher=matcher)

    def watched(self, batch, batch_idx):
        with watch, pytest.MonkeyPatch.context() as patch:
            for name in ("cpu", "numpy", "tolist"):  # on a CPU these are no operations, so the mode would miss them
                patch.setattr(torch.Tensor, name, lambda *_, name=name: pytest.fail(f"{name} in a step"))
            loss = step(self, batch, batch_idx)
            trainable = [each for each in self.parameters() if each.requires_grad]
            torch.autograd.grad(loss, trainable, retain_graph=True)  # raises for any that the loss does not reach
        return loss

    monkeypatch.setattr(GroupReID, "training_step", watched)
    stock_trainer(max_steps=2).fit(model, datamodule=data)
    assert watch.count > 2000 and watch.found == []
    with watch:
        bool(torch.ones(1)), torch.ones(2)[torch.ones(2, dtype=torch.bool)]
    assert len(watch.found) == 2


def fitted(data, **encoder):
    """The weights after two steps, and how often the backbone's first block ran in them."""
    model, runs = tiny(encoder=encoder), []
    if not encoder.get("compile"):
        model.encoder.backbone.blocks[0].norm1.register_forward_pre_hook(lambda *_: runs.append(1))
    stock_trainer(max_steps=2, limit_val_batches=0).fit(model, datamodule=data)
    return model, len(runs)


def test_gradient_checkpointing_recomputes_each_block_and_changes_no_weight(data):
    (plain, runs), (saving, more) = fitted(data), fitted(data, checkpointing=True)
    assert (runs, more) == (2, 4) and not torch.equal(
        plain.encoder.backbone.cls_token, tiny().encoder.backbone.cls_token
    )
    torch.testing.assert_close(saving.state_dict(), plain.state_dict())


def test_compilation_runs_every_block_in_training_alone_and_changes_no_weight(data):
    calls = []

    def backend(graph, _):
        return lambda *arguments: calls.append(1) or graph(*arguments)

    with torch.compiler.set_stance("default", force_backend=backend):
        compiled, _ = fitted(data, compile=True, drop_path=0)  # compiled code draws other random numbers
        stock_trainer().test(compiled, datamodule=data)
    assert len(calls) == 2 * len(compiled.encoder.backbone.blocks)
    torch.testing.assert_close(compiled.state_dict(), fitted(data, drop_path=0)[0].state_dict())
