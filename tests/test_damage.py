"""Damaged files, a full disk, a killed writer and a silent model hub."""

import errno
import http.server
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from huggingface_hub import constants
from support import COLOUR, QUIET, TINY, cli, refusal, stock_trainer

from grouprw import GroupDataModule, GroupReID, InputError, Matcher, hub, storage
from grouprw.partial_files import clear_partial_files, partial_for


def zero_a_block(path):
    content = path.read_bytes()
    middle, length = len(content) // 2, min(512, len(content) // 4)
    path.write_bytes(content[:middle] + bytes(length) + content[middle + length :])


def cut_short(path):
    os.truncate(path, path.stat().st_size // 2)


@pytest.fixture
def pictures(dataset, tiny_detector, monkeypatch):
    """The arguments of a match that needs the detector."""
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    Path("mine").mkdir()
    for path in sorted(dataset.rglob("*.jpg"))[:3]:
        shutil.copy(path, "mine")
    return "match", "mine", "mine", "--detector", tiny_detector, "--threshold", 0, "--out", "out", *COLOUR


@pytest.mark.parametrize("damage", [cut_short, zero_a_block, lambda path: path.write_bytes(b"")])
def test_a_damaged_description_or_detection_is_computed_again(damage, pictures):
    cli(*pictures)
    files, first = (
        {path: path.stat().st_size for path in Path("cache").rglob("*.*")},
        Path("out/matches.csv").read_text(),
    )
    assert {path.parts[1] for path in files} == {"descriptions", "detection"}
    for path in files:
        damage(path)
    cli(*pictures)
    assert Path("out/matches.csv").read_text() == first and files == {path: path.stat().st_size for path in files}


@pytest.mark.parametrize("full", ["detection", "descriptions", "index.html", "matches.csv"])
def test_a_full_disk_is_named_and_leaves_the_outputs_of_one_run(full, pictures, monkeypatch):
    cli(*pictures, "--top", 1)
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    shutil.rmtree("cache")

    def on_a_full_disk(path):
        if full in str(partial := partial_for(path)):
            partial.parent.mkdir(parents=True, exist_ok=True)
            partial.symlink_to("/dev/full")
        return partial

    monkeypatch.setattr(storage, "partial_for", on_a_full_disk)
    assert re.search(f"{os.strerror(errno.ENOSPC)}: .*{full}", refusal(*pictures))
    assert before == {path: path.read_bytes() for path in Path("out").iterdir()}


def test_what_a_killed_writer_left_is_cleared_and_what_a_live_one_writes_is_not(monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    script = "import os, pathlib; from grouprw.storage import atomic"
    script += "\nwith atomic(pathlib.Path('cache/depth/model/a.npz')): os.kill(os.getpid(), 9)"
    subprocess.run([sys.executable, "-c", script], check=False)
    (killed,) = Path("cache/depth/model").iterdir()
    live, elsewhere, old = (
        partial_for(killed.with_name("b")),
        killed.with_name(".c.1-1-1.partial"),
        killed.with_name(".d.ab.partial"),
    )
    for path in (live, elsewhere, old):
        path.touch()
    os.utime(old, (0, 0))
    storage.cache_folder("depth")
    assert set(killed.parent.iterdir()) == {live, elsewhere}
    os.utime(elsewhere, (0, 0))
    clear_partial_files(killed.parent)
    assert list(killed.parent.iterdir()) == [live]


def test_a_zeroed_block_of_weights_is_refused_by_name(trained, dataset):
    cli("export", trained / "last.ckpt", "--out", "export")
    zero_a_block(Path("export/model.safetensors"))
    zero_a_block(Path(shutil.copy(trained / "last.ckpt", "bad.ckpt")))
    assert "model.safetensors is damaged" in refusal("test", "--ckpt", "export", "--data.root", dataset)
    assert "bad.ckpt is damaged" in refusal("test", "--ckpt", "bad.ckpt")
    assert "bad.ckpt is damaged" in refusal(
        "train", *TINY, "--data.root", dataset, "--model.encoder.weights", "bad.ckpt"
    )
    with pytest.raises(InputError, match=r"bad\.ckpt is damaged"):
        stock_trainer().test(GroupReID.from_config(TINY[1]), GroupDataModule(dataset), ckpt_path="bad.ckpt")


@pytest.mark.parametrize("size", [[32, 64], [128, 16]])
def test_a_checkpoint_refuses_another_shape_with_as_many_patches(size, trained, dataset):
    checkpoint, cause = trained / "last.ckpt", re.escape(f"crops of [64, 32], and model.encoder.size is {size}")
    for command in (("test", "--ckpt", checkpoint), ("train", *TINY, "--init_from", checkpoint)):
        assert re.search(cause, refusal(*command, "--data.root", dataset, "--model.encoder.size", size, *QUIET))
    model = GroupReID(
        GroupReID.from_config(TINY[1]).settings.encoder.model_dump() | {"size": size},
        {"width": 8},
        depth={"source": "geometry"},
    )
    with pytest.raises(InputError, match=cause):
        stock_trainer().test(model, GroupDataModule(dataset), ckpt_path=checkpoint)


@pytest.fixture
def silent_hub(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.getsockname()[1]}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").absolute()))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(hub, "PATIENCE", 0.3)
        yield constants.ENDPOINT


def test_a_silent_hub_is_named_at_once_and_given_up(silent_hub, dataset, capsys):
    picture = next(dataset.rglob("*.jpg"))
    for name, command in {
        "timm/vit_tiny": ("train", "--config", "demo.yaml", "--data.format", "csv", "--data.root", dataset),
        "Intel/dpt-large": ("train", *TINY, "--data.root", dataset, "--model.depth.source", "dpt"),
        "facebook/detr": ("match", picture, picture, "--out", "out", *COLOUR),
        "someone/model": ("test", "--ckpt", "someone/model"),
    }.items():
        assert f"{silent_hub} does not answer" in refusal(*command)
        assert re.search(f"Downloading {name}.* from {silent_hub}", capsys.readouterr().err)
    assert not constants.HF_HUB_OFFLINE


def test_a_hub_timeout_that_means_no_limit_still_connects():
    script = "import grouprw.hub, huggingface_hub; huggingface_hub.hf_hub_download('someone/model', 'config.json')"
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HUB_ETAG_TIMEOUT": str(10**9)}
        ended = subprocess.run([sys.executable, "-c", script], env=os.environ | hub, capture_output=True, text=True)
        server.shutdown()
    assert "404" in ended.stderr and "Overflow" not in ended.stderr


def test_an_earlier_download_serves_where_the_hub_is_silent(silent_hub, trained, capsys):
    cli("export", trained / "last.ckpt", "--out", f"hub/models--someone--model/snapshots/{'a' * 40}")
    Path("hub/models--someone--model/refs").mkdir()
    Path("hub/models--someone--model/refs/main").write_text("a" * 40)
    assert Matcher("someone/model") and "the earlier download of someone/model is used" in capsys.readouterr().err
