"""Files in the layouts of the person re-identification projects, against forward passes that are written out here."""

import argparse
import os
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from support import QUIET, TINY, cli, metrics, refusal, scores_in

from grouprw import InputError, TimmEncoder

WIDTH, HEADS, DEPTH = 32, 2, 2
SMALL = {"embed_dim": WIDTH, "num_heads": HEADS, "depth": DEPTH}
KEYS = {"backbone": "deit_tiny_patch16_224", "backbone_args": SMALL, "depth_token": False, "parts": 1}
"""A backbone whose own normalisation is ImageNet's."""
CLIP_NAMES = {
    "patch_embed.proj": "conv1",
    "blocks": "transformer.resblocks",
    "norm1": "ln_1",
    "norm2": "ln_2",
    "qkv.": "in_proj_",
    "attn.proj": "attn.out_proj",
    "fc1": "c_fc",
    "fc2": "c_proj",
    "norm_pre": "ln_pre",
    "norm": "ln_post",
}


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def vit(positions, kind=""):
    shapes = {"cls_token": (1, 1, WIDTH), "pos_embed": (1, 1 + positions, WIDTH)}
    layers = {"patch_embed.proj": (WIDTH, 64, 8, 8) if kind == "ics" else (WIDTH, 3, 16, 16), "norm": (WIDTH,)}
    for block in range(DEPTH):
        inner = {"norm1": (WIDTH,), "attn.qkv": (3 * WIDTH, WIDTH), "attn.proj": (WIDTH, WIDTH), "norm2": (WIDTH,)}
        inner |= {"mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
        layers |= {f"blocks.{block}.{name}": shape for name, shape in inner.items()}
    if kind == "clip":
        layers["norm_pre"] = (WIDTH,)
    if kind == "ics":
        shapes |= {
            f"patch_embed.conv.{n}.weight": (64, *each)
            for n, each in ((0, (3, 7, 7)), (3, (64, 3, 3)), (6, (64, 3, 3)))
        }
        norms = {"1.IN": 32, "1.BN": 32, "4.IN": 32, "4.BN": 32, "7": 64}
        layers |= {f"patch_embed.conv.{name}": (width,) for name, width in norms.items()}
        shapes |= {
            f"patch_embed.conv.{n}.running_{s}": (norms[n],) for n in norms if "IN" not in n for s in ("mean", "var")
        }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    if kind == "clip":
        del shapes["patch_embed.proj.bias"]
    return {
        name: 0.5 + torch.rand(shape) if "var" in name else 0.2 * torch.randn(shape) for name, shape in shapes.items()
    }


def class_token(tensors, crops, stride, kind=""):
    def both(name):
        return tensors[f"{name}.weight"], tensors.get(f"{name}.bias")

    def norm(x, name):
        return F.layer_norm(x, (WIDTH,), *both(name), eps=1e-5 if kind == "clip" else 1e-6)

    def batch_norm(x, name):
        return F.batch_norm(x, tensors[f"{name}.running_mean"], tensors[f"{name}.running_var"], *both(name))

    x = (crops.permute(0, 3, 1, 2) / 255 - 0.5) / 0.5
    for number, step, padding in ((0, 2, 3), (3, 1, 1), (6, 1, 1)) if kind == "ics" else ():
        x, name = F.conv2d(x, *both(f"patch_embed.conv.{number}"), step, padding), f"patch_embed.conv.{number + 1}"
        if number < 6:
            x = torch.cat(
                [F.instance_norm(x[:, :32], None, None, *both(f"{name}.IN")), batch_norm(x[:, 32:], f"{name}.BN")], 1
            )
        x = (batch_norm(x, name) if number == 6 else x).relu()
    x = F.conv2d(x, *both("patch_embed.proj"), 8 if kind == "ics" else stride).flatten(2).mT
    x = torch.cat([tensors["cls_token"].expand(len(x), -1, -1), x], 1) + tensors["pos_embed"]
    x = norm(x, "norm_pre") if kind == "clip" else x
    for block in (f"blocks.{number}" for number in range(DEPTH)):
        q, k, v = F.linear(norm(x, f"{block}.norm1"), *both(f"{block}.attn.qkv")).unflatten(2, (3, HEADS, -1)).unbind(2)
        attention = (torch.einsum("bihd,bjhd->bhij", q, k) / (WIDTH / HEADS) ** 0.5).softmax(-1)
        x = x + F.linear(torch.einsum("bhij,bjhd->bihd", attention, v).flatten(2), *both(f"{block}.attn.proj"))
        hidden = F.linear(norm(x, f"{block}.norm2"), *both(f"{block}.mlp.fc1"))
        x = x + F.linear(
            hidden * (1.702 * hidden).sigmoid() if kind == "clip" else F.gelu(hidden), *both(f"{block}.mlp.fc2")
        )
    return norm(x, "norm")[:, 0]


def under(prefix, tensors):
    return {prefix + name: tensor for name, tensor in tensors.items()}


def transreid(tensors):
    heads = dict.fromkeys(("b1.0.norm1.weight", "b2.1.bias", "classifier.weight", "bottleneck.bias"), torch.ones(3))
    return under("base.", tensors | {"sie_embed": torch.ones(6, 1, WIDTH), "fc.weight": torch.ones(9, WIDTH)}) | heads


def self_supervised(tensors):
    teacher = under("module.backbone.", tensors) | {"module.head.mlp.0.weight": torch.ones(3)}
    student = {name: torch.zeros_like(tensor) for name, tensor in teacher.items()}
    bookkeeping = {"args": argparse.Namespace(arch="vit"), "optimizer": {"param_groups": [{"lr": np.float64(0.1)}]}}
    return {"student": student, "teacher": teacher, **bookkeeping}


def clip_reid(tensors):
    renamed = {"class_embedding": tensors["cls_token"][0, 0], "positional_embedding": tensors["pos_embed"][0]}
    for name in tensors.keys() - {"cls_token", "pos_embed"}:
        new = name
        for timms, openais in CLIP_NAMES.items():
            new = new.replace(timms, openais)
        renamed[new] = tensors[name]
    return under("image_encoder.", renamed | {"proj": torch.ones(WIDTH, 8)}) | {
        "text_encoder.ln_final.bias": torch.ones(3)
    }


LAYOUTS = {
    "TransReID": (transreid, 16, "", "b1, b2, base.fc, base.sie_embed, bottleneck, classifier"),
    "TransReID, overlapping": (transreid, 12, "", "base.sie_embed"),
    "TransReID, on several GPUs": (lambda tensors: under("module.", transreid(tensors)), 12, "", "b1"),
    "TransReID-SSL with ICS": (transreid, 16, "ics", "classifier"),
    "TransReID-SSL's teacher": (self_supervised, 16, "ics", "Left out: head"),
    "PersonViT": (lambda tensors: self_supervised(tensors | {"masked_embed": torch.ones(3)}), 16, "", "masked_embed"),
    "CLIP-ReID": (clip_reid, 16, "clip", "text_encoder"),
    "CLIP-ReID, overlapping": (clip_reid, 12, "clip", "text_encoder"),
}


@pytest.mark.parametrize(("layout", "stride", "kind", "left_out"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_loaded_backbone_computes_what_its_authors_does(layout, stride, kind, left_out, capsys):
    tensors, crops = (
        vit({16: 16 * 8, 12: 21 * 10}[stride], kind),
        torch.randint(256, (2, 256, 128, 3), dtype=torch.uint8),
    )
    torch.save(layout(tensors), "file.pth")
    encoder = TimmEncoder(weights="file.pth", **KEYS).eval()
    expected = class_token(tensors, crops, stride, kind)
    torch.testing.assert_close(encoder(crops, torch.ones(2))[:, 0], expected, atol=2e-5, rtol=1e-4)
    printed = capsys.readouterr().out
    assert left_out in printed and f"at a stride of {stride}" in printed
    Path("file.pth").unlink()
    rebuilt = TimmEncoder(**KEYS | encoder.standalone_args).eval()
    rebuilt.load_state_dict(encoder.state_dict())
    assert torch.equal(rebuilt(crops, torch.ones(2)), encoder(crops, torch.ones(2)))


@pytest.mark.parametrize(
    ("trained", "keys", "grid"),
    [
        ((16, 8), {}, (8, 4)),
        ((21, 10), {}, (10, 5)),
        ((21, 10), {"stride": 16}, (8, 4)),
        ((24, 8), {}, (8, 4)),
        ((14, 14), {}, (8, 4)),
        ((20, 6), {"weights_size": (320, 96)}, (8, 4)),
    ],
)
def test_positions_are_resampled_along_their_own_rows_and_columns(trained, keys, grid):
    tensors = vit(trained[0] * trained[1])
    rows, columns = torch.meshgrid(*((torch.arange(side) + 0.5) / side for side in trained), indexing="ij")
    tensors["pos_embed"][0, 1:, :2] = torch.stack([rows, columns], -1).flatten(0, 1)
    torch.save(transreid(tensors), "file.pth")
    positions = TimmEncoder((128, 64), weights="file.pth", **KEYS, **keys).backbone.pos_embed[0]
    expected = torch.meshgrid(*((torch.arange(side) + 0.5) / side for side in grid), indexing="ij")
    torch.testing.assert_close(positions[1:, :2], torch.stack(expected, -1).flatten(0, 1), atol=0.02, rtol=0)
    assert torch.equal(positions[0], tensors["pos_embed"][0, 0])


@pytest.mark.parametrize(
    ("backbone", "arguments"),
    [
        ("deit_tiny_patch16_224", SMALL),
        ("vit_small_patch14_reg4_dinov2", SMALL),
        ("beit_base_patch16_224", SMALL),
        ("eva02_tiny_patch14_224", SMALL),
        ("vit_small_patch16_dinov3", SMALL),
        ("test_resnet", {}),
    ],
)
@pytest.mark.parametrize("save", [save_file, lambda tensors, path: torch.save({"state_dict": tensors}, path)])
def test_a_timm_file_loads_as_timm_loads_it(backbone, arguments, save):
    path, saved = "file.safetensors" if save is save_file else "file.pth", timm.create_model(backbone, **arguments)
    save(
        {name: tensor + torch.randn(tensor.shape).abs().to(tensor) for name, tensor in saved.state_dict().items()}, path
    )
    size = {"img_size": (112, 112 // (1 + ("patch14" in backbone)))} if arguments else {}
    encoder = TimmEncoder(size.get("img_size", (64, 32)), weights=path, backbone=backbone, backbone_args=arguments)
    oracle = timm.create_model(backbone, True, pretrained_cfg_overlay={"file": path}, **arguments, **size).state_dict()
    for name, tensor in encoder.backbone.state_dict().items():
        if not name.startswith("fc_norm"):
            torch.testing.assert_close(tensor, oracle[name], atol=1e-5, rtol=1e-5, msg=name)
    assert encoder.mean.tolist() == pytest.approx([255 * value for value in saved.pretrained_cfg["mean"]])


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            lambda tensors: {n: t for n, t in tensors.items() if "blocks.1.mlp" not in n},
            "lacks blocks.1.mlp.fc1.bias.*1 more",
        ),
        (lambda tensors: tensors | {"blocks.2.norm1.bias": torch.ones(WIDTH)}, "that the backbone lacks: blocks.2"),
        (lambda tensors: tensors | {"norm.bias": torch.ones(5)}, r"another shape for norm.bias \(\[5\], not \[32\]\)"),
        (lambda tensors: tensors | {"pos_embed": torch.ones(1, 98, WIDTH)}, "97 positions.*weights_size"),
        (lambda tensors: under("other.", tensors), "lacks"),
        (lambda tensors: tensors | {"code": Trap()}, "not loaded"),
        (lambda tensors: [1, 2], "no named tensors"),
    ],
)
def test_a_file_that_does_not_fill_the_backbone_is_refused(change, cause):
    torch.save(change(vit(128)), "file.pth")
    with pytest.raises(InputError, match=f"file.pth.*{cause}"):
        TimmEncoder(weights="file.pth", **KEYS)
    assert not Path("sprung").exists()


@pytest.mark.parametrize("name", ["file.pth", "file.safetensors"])
def test_a_missing_truncated_or_foreign_file_is_refused(name):
    (save_file if "safe" in name else torch.save)(vit(128), name)
    for content in (Path(name).read_bytes()[:5000], b"", b"<html>Sign in</html>", None):
        Path(name).unlink() if content is None else Path(name).write_bytes(content)
        with pytest.raises(InputError, match=name):
            TimmEncoder(weights=name, **KEYS)


def test_a_run_is_known_by_its_weights_and_its_checkpoint_outlives_them(dataset):
    keys = "model.encoder.backbone_args", str(SMALL), "model.encoder.backbone", KEYS["backbone"], "--data.root", dataset
    arguments = "train", *TINY, *keys, "--run_dir", "run", "--model.encoder.weights"
    torch.save(clip_reid(vit(210, "clip")), "file.pth")
    cli(*arguments, "file.pth")
    cli(*arguments, Path("file.pth").absolute(), "--trainer.max_steps", 5)
    torch.save(clip_reid(vit(210, "clip")), "file.pth")
    assert "model.encoder.weights: file.pth" in refusal(*arguments, "file.pth", "--trainer.max_steps", 5)
    Path("file.pth").rename("other.pth")
    cli("test", "--ckpt", "run/last.ckpt", "--run_dir", "again", *QUIET)
    assert scores_in("again") == scores_in("run") and metrics("again")["recipe"] == metrics("run")["recipe"]
    assert "one or the other" in refusal("test", "--ckpt", "run/last.ckpt", "--model.encoder.weights", "other.pth")
