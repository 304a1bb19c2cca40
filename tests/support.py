import csv
import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import av
import pytest
import torch
import torch.nn.functional as F
from forked import Forked
from lightning import Trainer
from wandb.proto.wandb_internal_pb2 import Record

from grouprw.cli.main import main
from grouprw.models.descriptions import Descriptions
from grouprw.models.matchers.comparison import compare
from grouprw.training.checkpoint import read_checkpoint

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"
TINY = ("--config", ROOT / "tests" / "tiny.yaml")
REMEMBERING = ("--model.loss.memory", 2, "--model.loss.scatter", 0.5)
COLOUR = "--config", "multigrain.yaml"
QUIET = "--wandb.mode", "disabled", "--trainer.precision", "32-true"
HOSTILE = "=1+1<img src=x onerror=document.title='sprung'>"
LOOPBACK = {"MASTER_ADDR": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0"}
METHODS = {
    "random walk": ("--ckpt", "{}"),
    "shortlisted and centred": ("--ckpt", "{}", "--model.matcher.shortlist", 3, "--data.centre_cameras", "true"),
    "re-ranked": ("--ckpt", "{}", "--data.rerank", "true"),
    "Mirror": ("--config", "mirror.yaml"),
    "the cohort matcher": ("--ckpt", "{}", "--model.matcher", "grouprw.CohortMatcher"),
    "assignment": ("--ckpt", "{}", "--model.matcher", "grouprw.AssignmentMatcher"),
    "a matcher of the docs": ("--ckpt", "{}", "--model.matcher", "mine.Mean"),
    "multi-granularity": ("--config", "multigrain.yaml"),
    "multi-granularity, shortlisted": ("--config", "multigrain.yaml", "--model.shortlist", 3),
    "multi-granularity on learned features": ("--config", "multigrain.yaml", "--ckpt", "{}"),
}
"""The keys of `grouprw test` for each way of scoring, with {} for a checkpoint."""
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data is not beside this checkout")


def python_in(page):
    return "\n\n".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))


def append(text):
    """Add to mine.py, which the next command imports afresh."""
    with Path("mine.py").open("a") as file:
        file.write(f"\n{text}\n")
    sys.modules.pop("mine", None)


def cli(*arguments):
    main([str(argument) for argument in arguments])


def refusal(*arguments):
    """The message with which a command stops."""
    with pytest.raises(SystemExit) as stop:
        cli(*arguments)
    assert str(stop.value).startswith("error: ")
    return str(stop.value)


def command(*arguments):
    return [sys.executable, "-m", "grouprw", *map(str, arguments)]


def metrics(folder):
    return json.loads((Path(folder) / "metrics.json").read_text())


def scores_in(folder):
    found = metrics(folder)
    return [found["mAP"], *found["cmc"]]


def table(path):
    return list(csv.DictReader(Path(path).read_text(encoding="utf-8").splitlines()))


def rows_of(dataset):
    """The dataset's rows, with paths that hold from anywhere."""
    with (dataset / "groups.csv").open(encoding="utf-8") as file:
        return [row | {"image": str(dataset / row["image"])} for row in csv.DictReader(file)]


def write_rows(folder, rows):
    Path(folder).mkdir(exist_ok=True)
    with (Path(folder) / "groups.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)
    return Path(folder)


def random_views(sizes, seed=0, parts=3, width=16):
    generator, total = torch.Generator().manual_seed(seed), sum(sizes)
    corner, extent = torch.rand(total, 2, generator=generator) / 2, 0.1 + torch.rand(total, 2, generator=generator) / 5
    layout = torch.cat([corner, corner + extent, 0.3 + torch.rand(total, 1, generator=generator) / 2], 1)
    features = F.normalize(torch.randn(total, parts, width, generator=generator), dim=-1)
    return Descriptions(features, layout, torch.tensor(sizes))


def shuffled_members(described, seed=0):
    keys = described.owners + torch.rand(len(described.owners), generator=torch.Generator().manual_seed(seed)) / 2
    order = keys.argsort()
    return Descriptions(described.features[order], described.layout[order], described.sizes)


def all_scores(matcher, queries, gallery, shortlist=100):
    return compare(matcher, queries, gallery, shortlist).scores(torch.arange(len(queries)))


def weights(folder):
    return read_checkpoint(Path(folder, "last.ckpt")).weights


def record(folder):
    return read_checkpoint(Path(folder, "last.ckpt")).record


def logged(folder, key):
    """The values of one key of the CSV log, by step, over every start of the run."""
    logs = sorted(Path(folder).glob("logs/*/metrics.csv"))
    rows = [row for log in logs for row in csv.DictReader(log.read_text().splitlines())]
    return {int(row["step"]): float(row[key]) for row in rows if row.get(key)}


def stock_trainer(**arguments):
    return Trainer(**{"logger": False, "enable_checkpointing": False, "enable_progress_bar": False} | arguments)


def start(arguments, **environment):
    options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(arguments, env=os.environ | LOOPBACK | environment, **options)


def fork(arguments, **environment):
    """`start`, several seconds sooner, where it does not matter how the process imports."""
    return Forked(arguments, os.environ | LOOPBACK | environment)


def finish(process, code=0):
    try:
        output = process.communicate(timeout=240)[0]
    finally:
        process.kill()
    assert process.returncode == code, output
    return output


def in_two_processes(*arguments):
    """Each is started from outside, as by a launcher, which spares the second its imports."""
    arguments, port = command(*arguments, "--trainer.devices", 2), free_port()
    for process in [fork(arguments, LOCAL_RANK=rank, MASTER_PORT=port) for rank in "01"]:
        finish(process)


def save_tiny_dpt(folder, seed=0):
    from transformers import DPTConfig, DPTForDepthEstimation, DPTImageProcessor

    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "fusion_hidden_size": 8, "neck_hidden_sizes": [8] * 4}
    layers = {"num_hidden_layers": 4, "num_attention_heads": 2, "backbone_out_indices": [0, 1, 2, 3]}
    DPTForDepthEstimation(DPTConfig(image_size=64, initializer_range=0.3, **sizes, **layers)).save_pretrained(folder)
    DPTImageProcessor().save_pretrained(folder)
    return folder


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def wandb_records(path):
    """The records of an offline run: a 7-byte header, then 32 KiB blocks of pieces with 7-byte headers."""
    content, position, pieces = path.read_bytes(), 7, b""
    while position + 7 <= len(content):
        length, kind = int.from_bytes(content[position + 4 : position + 6], "little"), content[position + 6]
        pieces, position = pieces + content[position + 7 : position + 7 + length], position + 7 + length
        if kind in (1, 4):  # whole, or last
            yield Record.FromString(pieces)
            pieces = b""
        position += (left := -position % 32768) * (left < 7)


def wandb_pieces(folder):
    """How each start of an offline run began and ended, in order."""
    pieces = []
    for path in sorted(Path(folder).glob("wandb/offline-run-*/*.wandb"), key=lambda path: path.parent.name):
        records = {entry.WhichOneof("record_type"): entry for entry in reversed(list(wandb_records(path)))}
        run, code = records["run"].run, records["exit"].exit.exit_code if "exit" in records else None
        pieces.append(SimpleNamespace(id=run.run_id, resumes=run.resume, preempting="preempting" in records, exit=code))
    return pieces


def save_tiny_detector(folder):
    from transformers import DetrConfig, DetrForObjectDetection, DetrImageProcessor, ResNetConfig

    torch.manual_seed(0)
    backbone = ResNetConfig(embedding_size=8, hidden_sizes=[8] * 4, depths=[1] * 4, out_features=["stage4"])
    sizes = {f"{side}_{key}": 2 for side in ("encoder", "decoder") for key in ("layers", "attention_heads", "ffn_dim")}
    sizes |= {"backbone": None, "use_timm_backbone": False, "use_pretrained_backbone": False}
    config = DetrConfig(backbone_config=backbone, d_model=16, num_queries=3, id2label={0: "person"}, **sizes)
    DetrForObjectDetection(config).save_pretrained(folder)
    DetrImageProcessor(size={"shortest_edge": 64, "longest_edge": 128}).save_pretrained(folder)
    return folder


def write_video(path, frames, seconds=None, rotation=0):
    """At 10 frames a second, unless each frame's `seconds` are given."""
    options = {"movflags": "faststart"} if path.endswith(".mp4") else {}
    with av.open(f"file:{path}", "w", options=options) as container:
        stream = container.add_stream("mpeg4", rate=10, bit_rate=2_000_000)
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        if rotation:
            stream.set_display_rotation(rotation)
        for number, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts = int(10 * seconds[number]) if seconds else number
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
