"""Backbones of every family and from every source, and the neck."""

import shutil
from pathlib import Path

import pytest
import timm
import torch
from support import QUIET, TINY, cli, metrics, record, refusal, scores_in
from timm.models._hub import save_for_hf

from grouprw import FrozenEncoder, GroupReID, InputError, TimmEncoder
from grouprw.data.crops import GREY
from grouprw.models.encoders.frozen import HIDDEN, SHARED_LOOK
from grouprw.models.neck import MOMENTUM, Neck


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("whitening", [0, 0.5])
def test_the_neck_gives_mahalanobis_cosines_under_its_running_covariance(whitening):
    neck, mixing, covariance = Neck(2, 6, whitening), torch.randn(6, 6), torch.zeros(6, 6)
    for _ in range(30):
        rows = neck(torch.randn(8, 2, 6) @ mixing)[0].flatten(0, 1)
        covariance = (1 - MOMENTUM) * covariance + MOMENTUM * 6 * sum(row.outer(row) for row in rows) / len(rows)
    parts = torch.randn(3, 2, 6) @ mixing
    standard, whitened = (each.flatten(0, 1) for each in neck.eval()(parts))
    products = standard @ (torch.eye(6) + whitening * covariance).inverse() @ standard.T
    assert torch.allclose(whitened @ whitened.T, products / products.diag().outer(products.diag()).sqrt(), atol=1e-5)
    assert torch.allclose(neck(parts[:1])[1][0], whitened[:2], atol=1e-6)


SHALLOW = {"depth": 2, "embed_dim": 48, "num_heads": 2}
BACKBONES = {
    "vit_tiny_patch16_224": None,
    "resnet50": None,
    "densenet161": None,
    "tf_efficientnet_b7": None,
    "swin_tiny_patch4_window7_224": None,
    "levit_128s": None,
    "vit_small_patch16_dinov3": SHALLOW,
    "eva02_tiny_patch14_224": SHALLOW,
    "beit_base_patch16_224": SHALLOW,
}


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_gives_parts_and_starts_with_a_quiet_depth_token(backbone):
    size = (252, 126) if "patch14" in backbone else (256, 128)
    keys = {"backbone": backbone, "backbone_args": BACKBONES[backbone], "parts": 6, "drop_path": 0, "pretrained": False}
    encoder, crop = TimmEncoder(size, **keys, depth_token=True), torch.randint(256, (1, *size, 3), dtype=torch.uint8)
    near, far = encoder(crop.expand(2, -1, -1, -1), torch.tensor([0.9, 0.1]))
    assert near.shape == encoder.feature_shape == (7, encoder.backbone.num_features)
    assert 0 < (near - far).abs().max() < 0.1
    near.sum().backward()
    assert [name for name, p in encoder.named_parameters() if p.requires_grad and p.grad is None] == []


@pytest.mark.parametrize("backbone", [name for name, arguments in BACKBONES.items() if arguments])
def test_stripes_are_the_rows_of_timms_own_map(backbone):
    keys = {"backbone": backbone, "backbone_args": SHALLOW, "parts": 2, "depth_token": False, "pretrained": False}
    side = 14 if "patch14" in backbone else 16
    encoder = TimmEncoder((4 * side, 2 * side), **keys).eval()
    crops = torch.randint(256, (3, 4 * side, 2 * side, 3), dtype=torch.uint8)
    pixels = ((crops - encoder.mean) / encoder.std).permute(0, 3, 1, 2)
    tokens, (grid,) = encoder.backbone.forward_intermediates(pixels, indices=1, norm=True)
    expected = torch.stack([tokens[:, 0], grid[:, :, :2].mean((2, 3)), grid[:, :, 2:].mean((2, 3))], 1)
    torch.testing.assert_close(encoder(crops, torch.ones(3)), expected)


def test_a_size_that_the_patches_do_not_fill_is_refused():
    with pytest.raises(InputError, match="multiples of 14"):
        TimmEncoder(backbone="vit_small_patch14_dinov2", pretrained=False)


def test_attention_is_fused_except_in_training_on_a_cpu():
    encoder = TimmEncoder((64, 32), backbone="test_vit", pretrained=False)
    fused = []
    for device, training in (("cpu", True), ("cpu", False), ("cpu", True), ("meta", True)):
        encoder.train(training).to(device)(torch.zeros(1, 64, 32, 3, device=device), torch.ones(1, device=device))
        fused.append({block.attn.fused_attn for block in encoder.backbone.blocks})
    assert fused == [{False}, {True}, {False}, {True}]


@pytest.mark.parametrize("backbone", ["test_vit", "beit_base_patch16_224"])
def test_a_backbone_from_a_folder_is_loaded_and_its_checkpoint_outlives_the_folder(backbone, dataset):
    saved = timm.create_model(backbone, **SHALLOW)
    save_for_hf(saved, "saved", model_args=SHALLOW, safe_serialization=True)
    encoder = TimmEncoder((64, 32), backbone="local-dir:saved")
    assert len(encoder.backbone.blocks) == 2
    assert torch.equal(encoder.backbone.blocks[1].mlp.fc1.weight, saved.blocks[1].mlp.fc1.weight)
    keys = "--model.encoder.backbone", f"local-dir:{Path('saved').absolute()}", "--model.encoder.pretrained", "true"
    cli("train", *TINY, "--data.root", dataset, "--run_dir", "run", *keys)
    shutil.rmtree("saved")
    cli("test", "--ckpt", "run/last.ckpt", "--run_dir", "again", *QUIET)
    assert scores_in("again") == scores_in("run") and metrics("again")["recipe"] == metrics("run")["recipe"]
    assert "model.encoder.folder" in record("run").sources
    assert "cannot be loaded" in refusal("train", *TINY, "--data.root", dataset, *keys)


def test_a_backbone_from_the_hub_is_the_one_of_that_name():
    name = "vit_tiny_patch16_224.augreg_in21k_ft_in1k"
    by_name, by_hub = (GroupReID({"backbone": each, "size": (64, 32)}) for each in (name, f"hf-hub:timm/{name}"))
    torch.testing.assert_close(by_hub.encoder.backbone.state_dict(), by_name.encoder.backbone.state_dict())
    assert by_hub.record.standalone_args["backbone"] == "vit_tiny_patch16_224"


def test_a_mirrored_crop_gives_the_same_features_outside_training():
    encoder = TimmEncoder((32, 16), backbone="test_vit", pretrained=False, drop_path=0, mirror=True)
    crop = torch.randint(256, (1, 32, 16, 3), dtype=torch.uint8)
    both = torch.cat([crop, crop.flip(2)]), torch.ones(2)
    assert not torch.allclose(*encoder(*both), atol=1e-4)
    torch.testing.assert_close(*encoder.eval()(*both))


def test_a_matcher_trains_on_the_frozen_encoder_and_its_checkpoint_opens(dataset):
    keys = {"backbone": "test_vit", "layers": 2, "pretrained": False}
    encoder = (
        "--model.encoder",
        "grouprw.FrozenEncoder",
        *(each for item in keys.items() for each in (f"--model.encoder.{item[0]}", item[1])),
    )
    cli("train", *TINY, "--data.root", dataset, "--run_dir", "run", *encoder)
    model = GroupReID.load_from_checkpoint("run/last.ckpt")
    assert len(model.encoder.backbone.blocks) == 2 and not any(
        each.requires_grad for each in model.encoder.parameters()
    )
    parts = model.encoder(torch.randint(256, (2, 64, 32, 3), dtype=torch.uint8))
    assert parts.shape[1:] == model.feature_shape and torch.allclose(parts.norm(dim=2), torch.ones(2, 10))
    with pytest.raises(InputError, match="not a ViT with 99 blocks"):
        FrozenEncoder((64, 32), **keys | {"layers": 99})


def test_the_frozen_encoder_weighs_patches_by_their_column_and_their_mask():
    encoder = FrozenEncoder((192, 32), backbone="test_vit", layers=2, pretrained=False, colour=0).eval()
    crop = torch.randint(GREY, (1, 192, 32, 3), dtype=torch.uint8)
    crop[:, 96:, :24] = GREY
    tokens = encoder.backbone.forward_features(((crop - encoder.mean) / encoder.std).permute(0, 3, 1, 2))[0, 1:]
    rows = []
    for row, (left, right) in enumerate(tokens.unflatten(0, (12, 2))):  # the two columns weigh the same
        visible = (1, 1) if row < 6 else (0, 0.5)
        rows.append((visible[0] + HIDDEN) * left + (visible[1] + HIDDEN) * right)
    rows = [row / row.norm() for row in rows]
    rows = [row - SHARED_LOOK * sum(rows) / 12 for row in rows]
    expected = torch.stack([rows[0] + rows[1], *rows[2:10], rows[10] + rows[11]])
    found = encoder(crop)[0, :, : tokens.shape[1]]
    assert torch.allclose(found, expected / expected.norm(dim=1, keepdim=True), atol=1e-4)
