"""Training and testing through the command line."""

import os
import random
import shutil
from pathlib import Path

import pytest
import torch
import yaml
from support import ROOT, TINY, cli, logged, metrics, record, refusal, rows_of, scores_in, weights, write_rows

from grouprw.config.files import SHIPPED, read_layer
from grouprw.config.layers import resolve


def test_a_run_is_one_folder(trained):
    found = metrics(trained)
    assert all(0 <= found[key] <= 100 for key in ("rank1", "rank5", "rank10", "rank20", "mAP", "f_score"))
    assert (found["method"], found["protocol"], found["seed"], found["queries"]) == ("randomwalk", "default", 0, 10)
    assert set(found["seconds"]) == {"prepare", "train", "describe", "score"}
    figures = {path.stem for path in (trained / "figures").iterdir()}
    assert figures == {"worst", "rankings", "correspondences", "importance", "reliability", "breakdown"}
    assert "occlusion" in (trained / "figures" / "breakdown.svg").read_text()
    assert "loss/circle" in (trained / "logs/version_0/metrics.csv").read_text()
    assert resolve([read_layer(str(trained / "config.yaml"))]).model == record(trained).config.model
    assert not found["test_statistics"] and sum(count for *_, count in found["reliability"]) == 2 * 10


def test_training_learns(dataset):
    cli("train", *TINY, "--data.root", dataset, "run_dir", "run", "--trainer.max_steps=150", "test_untrained", "true")
    assert metrics("run")["mAP"] > metrics("run")["untrained"]["mAP"] + 15


def test_a_checkpoint_alone_gives_its_runs_result(trained):
    shutil.copy(trained / "last.ckpt", "alone.ckpt")
    cli("test", "--ckpt", "alone.ckpt", "--trainer.precision", "32-true", "--wandb.mode", "disabled")
    (folder,) = Path("checkpoints").iterdir()
    assert scores_in(folder) == scores_in(trained) and metrics(folder)["recipe"] == metrics(trained)["recipe"]


@pytest.mark.parametrize("method", ["randomwalk", "multigrain"])
def test_row_order_file_names_and_person_labels_do_not_reach_the_scores(method, dataset, trained):
    rows = rows_of(dataset)
    random.Random(0).shuffle(rows)
    names = {image: f"{number}.jpg" for number, image in enumerate(dict.fromkeys(row["image"] for row in rows))}
    changed = write_rows("changed", [row | {"image": names[row["image"]], "person": ""} for row in rows])
    for image, name in names.items():
        shutil.copy(image, changed / name)
    model = ("--ckpt", trained / "last.ckpt") if method == "randomwalk" else ("--config", "multigrain.yaml")
    for folder, root in (("clean", dataset), ("other", changed)):
        cli("test", *model, "--data.root", root, "--run_dir", folder, "--wandb.mode", "disabled")
    assert scores_in("other") == scores_in("clean")
    assert metrics("other")["f_score"] is None and metrics("clean")["f_score"] > 0


def test_training_needs_no_person_labels_and_takes_views_of_1_and_40(dataset):
    rows = [row | {"person": ""} for row in rows_of(dataset)]
    images = [next(row["image"] for row in rows if row["group"] == group) for group in ("train000", "test000")]
    lone = [next(row for row in rows if row["group"] == group) for group in ("train001", "test001")]
    rows = [row for row in rows if row["image"] not in {each["image"] for each in lone}] + lone
    for image in images:
        present = [row for row in rows if row["image"] == image]
        rows += [present[0] | {"x1": 10 * i, "x2": 10 * i + 40, "y1": i} for i in range(40 - len(present))]
    options = (
        "--data.groups_per_batch",
        12,
        "--data.views_per_group",
        4,
        "--data.val_share",
        0,
        "--trainer.max_steps",
        1,
    )
    cli(
        "train",
        *TINY,
        "--data.root",
        write_rows("data", rows),
        "--run_dir",
        "run",
        *options,
        "data.link_people",
        "false",
    )
    assert logged("run", "loss/circle")[1] > 1
    assert [logged("run", f"loss/{name}")[1] for name in ("identity", "triplet", "correspondence")] == [0, 0, 0]
    # With no labelled person, the circle loss alone has reached the encoder.
    moments = torch.load("run/last.ckpt")["optimizer_states"][0]["state"]
    assert all(moments[number]["exp_avg"].abs().max() > 0 for number in range(8))
    assert (metrics("run")["queries"], metrics("run")["f_score"]) == (10, None)


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.glob("*.yaml")))
def test_every_shipped_config_builds_and_takes_a_step(name, dataset):
    """With two narrow layers of its own architecture, on small crops and batches, from random weights."""
    config = resolve([read_layer(name)])
    data = "--data.format", "csv", "--data.root", dataset, "--run_dir", "run", "--wandb.mode", "disabled"
    if not config.trains and name not in ("macg.yaml", "umsot.yaml"):
        rows = [row for row in rows_of(dataset) if row["split"] == "test"]
        few = write_rows("few", [row for row in rows if row["group"] == rows[0]["group"]])
        cli("test", "--config", name, *data, "--data.root", few if name == "frozen.yaml" else dataset)
    else:
        side = 14 if "patch14" in config.model.encoder.backbone else 16
        model = "--model.encoder.pretrained", "false", "--model.encoder.size", f"[{4 * side}, {2 * side}]"
        model += "--model.encoder.backbone_args", "{depth: 2, embed_dim: 96, num_heads: 2}"
        small = "--trainer.max_steps", 1, "--data.groups_per_batch", 2, "--data.views_per_group", 2
        cli("train", "--config", name, *data, *model, *small, "--model.depth.source", "geometry")
        assert record("run").step == 1
    assert metrics("run")["name"] == Path(name).stem


def test_fine_tuning_starts_from_the_weights_on_other_identities(dataset, trained):
    rows = [row | {"person": row["person"] if row["person"] < "020" else ""} for row in rows_of(dataset)]
    still = "--model.optimiser.lr", 1e-9, "--model.optimiser.head_lr", 1e-9, "--init_from", trained / "last.ckpt"
    cli("train", *TINY, "--data.root", write_rows("other", rows), "--run_dir", "run", *still)
    before, after = (weights(folder) for folder in (trained, Path("run")))
    assert all(
        torch.allclose(before[name], after[name], atol=1e-6) for name in before if not name.startswith(("neck", "loss"))
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            ("--model.encoder.part", 3),
            "command line: unknown key model.encoder.part; did you mean model.encoder.parts?",
        ),
        (("--trainer.max_steps", "many"), "trainer.max_steps is 'many'"),
        (("--trainer.max_steps", "null"), "how long to train"),
        (("--trainer.max_steps",), "needs a value"),
        (("--config", "nothing.yaml"), "no config nothing.yaml; shipped: adapt.yaml, covariance.yaml"),
        (("--method", "magic"), "not randomwalk or multigrain"),
        (("--model.encoder.backbone", "vit_nonesuch"), "timm has no model"),
        (("--trainer.accelerator", "gpu"), "finds none"),
    ],
)
def test_a_bad_config_stops_before_anything_is_written(arguments, cause, dataset):
    assert cause in refusal("train", *TINY, "--data.root", dataset, *arguments)
    assert not Path("checkpoints").exists()


def test_bad_data_stops_before_anything_is_written(dataset):
    rows = rows_of(dataset)
    Path("cut.jpg").write_bytes(Path(rows[0]["image"]).read_bytes()[:5000])
    faults = {
        "row 2: data/gone.jpg cannot be read": [rows[0] | {"image": "gone.jpg"}, *rows],
        "row 2: cut.jpg is truncated": [rows[0] | {"image": "../cut.jpg"}, *rows],
        "is empty": [rows[0] | {"x2": rows[0]["x1"]}, *rows],
        "none of the test split's 10 queries has a match": [r for r in rows if r["role"] != "gallery"],
        "training needs two groups": [row for row in rows if row["split"] == "test"],
    }
    for cause, faulty in faults.items():
        assert cause in refusal("train", *TINY, "--data.root", write_rows("data", faulty))
    assert not Path("checkpoints").exists()


def test_bad_checkpoints_are_refused(dataset, trained):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    good = trained / "last.ckpt"
    torch.save({"grouprw": Trap()}, "trap.ckpt")
    torch.save({"state_dict": {}}, "foreign.ckpt")
    torch.save({"grouprw": {"format": 99}}, "future.ckpt")
    Path("cut.ckpt").write_bytes(good.read_bytes()[:100_000])
    causes = {
        "trap": "not loaded",
        "foreign": "not a grouprw",
        "future": "newer",
        "cut": "truncated",
        "gone": "no check",
    }
    for name, cause in causes.items():
        assert cause in refusal("test", "--ckpt", f"{name}.ckpt")
    assert "model.encoder.parts is 3, but 2 in the checkpoint" in refusal(
        "test", "--ckpt", good, "model.encoder.parts", 3
    )
    assert "was trained on" in refusal("test", "--ckpt", good, "--data.protocol", "halves")
    assert "give --ckpt" in refusal("test", *TINY, "--data.root", dataset)
    assert "is not trained" in refusal("train", "--config", "multigrain.yaml", "--data.root", dataset)
    assert not Path("sprung").exists() and not Path("checkpoints").exists()


def test_a_config_cannot_run_code():
    Path("trap.yaml").write_text("name: !!python/object/apply:os.mkdir [sprung]")
    assert "not valid YAML" in refusal("train", "--config", "trap.yaml") and not Path("sprung").exists()


def test_a_run_never_overwrites_another(dataset, trained):
    before = {path: path.read_bytes() for path in trained.glob("*.*")}
    same = *TINY, "--data.root", dataset, "--trainer.max_steps", 40
    assert "seed: 0 there, 1 here" in refusal("train", *same, "--run_dir", trained, "--seed", 1)
    assert "command: train there" in refusal("test", "--ckpt", trained / "last.ckpt", "--run_dir", trained)
    fewer = write_rows("fewer", rows_of(dataset)[1:])
    assert "dataset: " in refusal("train", *same, "--run_dir", trained, "--data.root", fewer)
    assert before == {path: path.read_bytes() for path in trained.glob("*.*")}
    Path("config.yaml").write_text("mine")
    assert "from something else" in refusal("train", *same, "--run_dir", ".")
    for seed in (0, 1, 1):
        cli("train", *TINY, "--data.root", dataset, "--seed", seed)
    assert len(list(Path("checkpoints").iterdir())) == 2


def test_the_sweep_file_names_real_keys():
    sweep = yaml.safe_load((ROOT / "docs" / "sweep.yaml").read_text())
    values = {key: spec.get("min") or spec["values"][0] for key, spec in sweep["parameters"].items()}
    assert resolve([("sweep", values)]).flat().items() >= values.items()
    assert sweep["metric"]["name"].startswith("val/")
