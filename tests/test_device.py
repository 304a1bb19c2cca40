"""Training, testing and matching with each method, on a pretended GPU that refuses what CUDA would."""

from pathlib import Path

import pytest
import torch
from pretended import GPU, pretended_gpus
from support import (
    METHODS,
    QUIET,
    REMEMBERING,
    ROOT,
    TINY,
    cli,
    logged,
    metrics,
    record,
    rows_of,
    scores_in,
    stock_trainer,
    weights,
    write_rows,
)
from videos import two_cameras

from grouprw import GroupDataModule, GroupReID, Matcher, follow, track
from grouprw.models.encoders.timm_encoder import TimmEncoder

SMALL_VIT = {"backbone": "vit_tiny_patch16_224.augreg_in21k_ft_in1k", "layers": 2}


def test_the_pretence_is_as_strict_as_cuda():
    with pretended_gpus():
        there, here = torch.ones(3, device="cuda"), torch.ones(3)
        assert (there * 2)[1:].device == GPU and there.cpu().is_cpu and here.to(there).is_cuda and here.is_cpu
        assert (there + torch.tensor(1.0))[torch.tensor([0])].is_cuda and there.new_zeros(2).is_cuda
        for mistake in (
            lambda: there + here,
            lambda: torch.cat([here, there]),
            lambda: here[there.long()],
            there.numpy,
        ):
            with pytest.raises((RuntimeError, TypeError)):
                mistake()


@pytest.mark.parametrize("bf16", [True, False], ids=["bf16", "fp16"])
def test_training_uses_fused_attention_and_is_resumed(bf16, dataset, tiny_dpt, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    keys = *REMEMBERING, "--model.depth.source", "dpt", "--model.depth.model", tiny_dpt, "--model.depth.size", 64
    keys += "--data.root", dataset, "--run_dir", "run", "--trainer.precision", "auto", "--data.workers", 0
    with pretended_gpus(bf16=bf16) as gpu:
        cli("train", *TINY, *keys)
        assert gpu.calls["scaled_dot_product_attention", True] >= 4 * 6  # steps, and blocks
        cli("train", *TINY, *keys, "--trainer.max_steps", 6)
    stored = torch.load("run/last.ckpt")
    assert record("run").step == 6 and ("MixedPrecision" in stored) != bf16
    assert all(tensor.isfinite().all() for tensor in weights("run").values())


@pytest.mark.parametrize("papers", [False, True])
def test_training_gives_the_losses_that_a_cpu_gives(papers, dataset):
    """With the paper's matcher, nobody is labelled either."""
    root = write_rows("bare", [row | {"person": ""} for row in rows_of(dataset)]) if papers else dataset
    keys = *TINY, *REMEMBERING, "--data.root", root, "--data.workers", 0
    keys += ("--model.matcher.selection", "paper", "--model.matcher.attention", "features") * papers
    cli("train", *keys, "--run_dir", "cpu")
    with pretended_gpus():
        cli("train", *keys, "--run_dir", "gpu")
    assert logged("gpu", "loss/total") == pytest.approx(logged("cpu", "loss/total"), rel=1e-4) != {}


@pytest.mark.parametrize("method", METHODS)
def test_a_test_gives_the_figures_of_a_cpu(method, trained, dataset, mine):
    keys = *(str(key).format(trained / "last.ckpt") for key in METHODS[method]), "--data.root", dataset, *QUIET
    cli("test", *keys, "--run_dir", "cpu")
    with pretended_gpus() as gpu:
        cli("test", *keys, "--run_dir", "gpu")
    assert gpu.calls.total() > 100 and scores_in("gpu") == pytest.approx(scores_in("cpu"))
    assert metrics("gpu")["f_score"] == metrics("cpu")["f_score"]


@pytest.mark.parametrize("with_checkpoint", [True, False])
def test_matching_with_detection_writes_its_page(with_checkpoint, trained, dataset, tiny_detector, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    picture, checkpoint = next(dataset.rglob("*.jpg")), trained / "last.ckpt" if with_checkpoint else None
    rows = [row for row in rows_of(dataset) if row["role"] == "gallery"]
    gallery = write_rows("gallery", [row for row in rows if row["group"] == rows[0]["group"]])
    frozen = (ROOT / "configs/frozen.yaml").read_text()
    Path("tiny.yaml").write_text(frozen.replace("size: [168, 70]", f"size: [192, 80], init_args: {SMALL_VIT}"))
    options = {"config": None if checkpoint else "tiny.yaml", "detector": str(tiny_detector), "threshold": 0}
    with pretended_gpus() as gpu:
        for _ in range(2):  # the second reads the caches
            found = Matcher(checkpoint, **options).match(picture, gallery, top=2)
        found.save("out")
    assert gpu.calls["conv2d", False] and len(found.rankings[0].matches) == 2 and Path("out/index.html").exists()


def test_following_and_a_video_as_the_gallery(trained, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    videos, tracks = two_cameras(Path())
    with pretended_gpus() as gpu:
        found = follow(videos, tracks=tracks, checkpoint=trained / "last.ckpt")
        matches = Matcher(trained / "last.ckpt").match(*found.cameras)
    assert gpu.calls["conv2d", False] and len(found.names) == 4 and len(matches.rankings) == 3


@pytest.mark.parametrize("rival", ["macg", "umsot", "covariance", "crrro_bro"])
def test_a_rival_gives_the_figures_of_a_cpu(rival, dataset):
    keys = ("train", *TINY, "--data.workers", 0) if rival in ("macg", "umsot") else ("test", *QUIET)
    keys += "--config", f"{rival}.yaml", "--data.root", dataset
    cli(*keys, "--run_dir", "cpu")
    with pretended_gpus():
        cli(*keys, "--run_dir", "gpu")
    assert scores_in("gpu") == pytest.approx(scores_in("cpu"))


def test_tracking_and_person_search(trained, tiny_detector, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    videos, tracks = two_cameras(Path())
    with pretended_gpus() as gpu:
        track(videos[0], detector=str(tiny_detector), interval=3)
        assert gpu.calls["conv2d", False]
        given = (track(video, tracks=file) for video, file in zip(videos, tracks, strict=True))
        found = Matcher(trained / "last.ckpt").find_person(*given, top=2)
    assert {len(matches) for matches in found.rankings.values()} == {2}


def test_a_stock_trainer_fits_and_predicts(dataset):
    model, data = GroupReID.from_config(TINY[1]), GroupDataModule(dataset, workers=0, groups_per_batch=3)
    with pretended_gpus():
        trainer = stock_trainer(accelerator="gpu", devices=1, max_steps=2)
        trainer.fit(model, data)
        assert sum(len(batch["sizes"]) for batch in trainer.predict(model, data)) == len(data.dataset.test)


def test_every_block_is_compiled_and_alike_blocks_share_a_graph(monkeypatch):
    graphs, runs, compile_ = [], [], torch.compile

    def backend(graph, _):
        graphs.append(graph)
        return lambda *inputs: runs.append(graph) or graph(*inputs)

    monkeypatch.setattr(torch, "compile", lambda *args, **kwargs: compile_(*args, **kwargs, backend=backend))
    keys = {"backbone": "test_vit", "backbone_args": {"depth": 12}, "pretrained": False, "drop_path": 0.5}
    plain, compiled = TimmEncoder((32, 16), **keys), TimmEncoder((32, 16), **keys, compile=True)
    compiled.load_state_dict(plain.state_dict())
    for people in (5, 7):
        compiled(torch.rand(people, 32, 16, 3), torch.rand(people)).sum().backward()
    assert len(runs) == 2 * 12 and len(graphs) == 2  # the first block drops nothing
    inputs = torch.rand(3, 32, 16, 3), torch.rand(3)
    assert compiled.eval()(*inputs).equal(plain.eval()(*inputs))
    kept = compiled.backbone.blocks[-1].drop_path1.train()(torch.ones(4000, 2, 1))
    assert kept.unique().tolist() == [0, 2] and float(kept.mean()) == pytest.approx(1, abs=0.1)
