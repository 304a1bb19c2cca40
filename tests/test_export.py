"""`grouprw export`, and its folder wherever a checkpoint is taken."""

import shutil
import sys
from pathlib import Path

import huggingface_hub.constants
import onnxruntime
import pytest
import timm
import torch
from safetensors.torch import load_file
from support import QUIET, ROOT, TINY, cli, metrics, refusal, scores_in, weights
from timm.models._hub import save_for_hf

from grouprw import GroupDataModule, GroupReID, Matcher
from grouprw.training import onnx


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    cli("export", trained / "last.ckpt", "--out", folder, "--onnx")
    return folder


def paths_in(folder, *paths):
    files = [path for path in Path(folder).rglob("*") if path.is_file()]
    return [(file.name, path) for file in files for path in map(str, paths) if path.encode() in file.read_bytes()]


def test_an_export_holds_the_model_and_no_training_state_or_path(exported, trained, dataset):
    names = {"model.safetensors", "config.json", "README.md", "encoder.onnx"}
    assert {path.name for path in exported.iterdir()} == names
    expected = {name: tensor for name, tensor in weights(trained).items() if not name.startswith("loss.")}
    torch.testing.assert_close(load_file(exported / "model.safetensors"), expected, rtol=0, atol=0)
    assert paths_in(exported, dataset.parent, ROOT, sys.prefix) == []
    assert "40 steps" in (exported / "README.md").read_text()


def test_an_export_works_wherever_a_checkpoint_does(exported, trained, dataset):
    cli("test", "--ckpt", exported, "--data.root", dataset, "--run_dir", "run", *QUIET)
    assert scores_in("run") == scores_in(trained)
    assert all(metrics("run")[key] == metrics(trained)[key] for key in ("open_set", "recipe", "name", "dataset"))
    found = [Matcher(each).match(dataset, dataset, top=1).rankings for each in (exported, trained / "last.ckpt")]
    assert all(a.matches[0].probability == b.matches[0].probability for a, b in zip(*found, strict=True))
    for name, source in (("a", exported), ("b", trained / "last.ckpt")):
        cli("train", *TINY, "--data.root", dataset, "--init_from", source, "--run_dir", name)
    torch.testing.assert_close(weights("a"), weights("b"), rtol=0, atol=0)
    assert "was trained on" in refusal("test", "--ckpt", exported, "--data.root", dataset, "data.protocol", "halves")
    assert "--data.root" in refusal("test", "--ckpt", exported)


@pytest.mark.parametrize("name", ["someone/model", "hf-hub:someone/model@main"])
def test_a_hub_name_works_too(name, exported, trained, dataset, monkeypatch):
    repository = Path("hub/models--someone--model").absolute()
    shutil.copytree(exported, repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(repository.parent))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    cli("test", "--ckpt", name, "--data.root", dataset, "--run_dir", "run", *QUIET)
    assert scores_in("run") == scores_in(trained)
    assert "someone/other is not a file or a folder here, and the model hub" in refusal(
        "test", "--ckpt", "someone/other"
    )
    assert "no checkpoint file run/gone" in refusal("test", "--ckpt", "run/gone")


def test_onnx_runtime_gives_torchs_features_for_real_crops(exported, dataset):
    model, data = GroupReID.load_from_checkpoint(exported).eval(), GroupDataModule(dataset)
    data.needs = model.needs
    batch, session = next(iter(data.test_dataloader())), onnxruntime.InferenceSession(exported / "encoder.onnx")
    (found,) = session.run(None, {"crops": batch.crops.numpy(), "inverse_depth": batch.layout[:, 4].numpy()})
    torch.testing.assert_close(torch.from_numpy(found), model(batch), atol=1e-4, rtol=0)


def test_an_onnx_model_that_differs_is_not_written(trained, monkeypatch):
    monkeypatch.setattr(onnx._Features, "forward", lambda self, crops, depth: depth[:, None, None].expand(-1, 3, 64))
    assert "differ from torch's" in refusal("export", trained / "last.ckpt", "--out", "out", "--onnx")
    assert not list(Path().iterdir())


def test_an_onnx_model_that_takes_only_one_number_of_crops_is_not_written(trained, monkeypatch):
    monkeypatch.setattr(onnx._Features, "forward", lambda self, crops, depth: depth.view(len(crops), 1, 1))
    assert "fails on a batch of 1" in refusal("export", trained / "last.ckpt", "--out", "out", "--onnx")


def test_a_model_made_of_local_files_is_exported_whole_and_without_their_paths(dataset, tiny_dpt, trained):
    save_for_hf(timm.create_model("test_vit"), "local/backbone", safe_serialization=True)
    local = shutil.copytree(tiny_dpt, Path("local/dpt").absolute()).parent
    keys = {"encoder.backbone": f"local-dir:{local}/backbone", "encoder.weights": local / "backbone/model.safetensors"}
    keys |= {"depth.source": "dpt", "depth.model": local / "dpt", "depth.size": 64}
    saver = f"[{{class_path: ModelCheckpoint, init_args: {{dirpath: {local}}}}}]"
    given = [f"--model.{key}={value}" for key, value in keys.items()]
    cli("train", *TINY, "--data.root", dataset, "--run_dir", local / "run", *given, "--trainer.callbacks", saver)
    cli("export", local / "run/last.ckpt", "--out", "out")
    expected = scores_in(local / "run")
    shutil.rmtree(local)
    assert paths_in("out", Path.cwd().parent, dataset.parent) == []
    cli("export", "out", "--out", "again")
    cli("test", "--ckpt", "again", "--data.root", dataset, "--run_dir", "run", *QUIET)
    assert scores_in("run") == expected


def test_an_export_of_own_code_says_so_and_still_needs_trust(dataset, mine):
    cli("train", *TINY, "data.root", dataset, "run_dir", "run", "model.encoder", "mine.Stripes", "name", "<b>|x")
    cli("export", "run/last.ckpt", "--out", "out", "--trust", "mine", "--onnx")
    card = Path("out/README.md").read_text()
    assert "--trust mine" in card and r"# \<b\>\|x" in card
    assert "--trust mine" in refusal("test", "--ckpt", "out", "--data.root", dataset)


def test_nothing_is_overwritten_and_a_damaged_export_is_named(exported, trained):
    assert "not an empty folder" in refusal("export", trained / "last.ckpt", "--out", trained)
    assert "its checkpoint is" in refusal("test", "--ckpt", trained)
    for name in ("model.safetensors", "config.json"):
        path = Path(shutil.copytree(exported, f"copy-{name}"), name)
        path.write_bytes(path.read_bytes()[:-9])
        assert f"{path} is damaged" in refusal("test", "--ckpt", path.parent)
