"""The time and the memory that large datasets take: 100,000 views to train on, and City1M to check."""

import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil
from lightning.pytorch import Callback, LightningModule, Trainer

from grouprw.data.decoding import encode_picture
from grouprw.data.synthetic.compose import compose
from grouprw.data.synthetic.demo import DrawnPeople

GROUPS, STEPS = 25_000, 20
CITY1M, DISTINCT = 1_840_000, 5_000


class Probe(Callback):
    """Writes down when the first step starts and the most private memory of any step, and ends the process."""

    def __init__(self) -> None:
        self.first, self.private = 0.0, 0

    def on_train_batch_start(self, trainer: Trainer, module: LightningModule, *_: object) -> None:
        self.first = self.first or time.time()
        if trainer.global_step == STEPS:
            Path(f"probe{trainer.global_rank}.json").write_text(json.dumps([self.first, self.private]))
            trainer.strategy.barrier()
            os._exit(0)

    def on_before_backward(self, trainer: Trainer, module: LightningModule, *_: object) -> None:
        """The unique set size, while the activations are held. It counts mapped pages that no other process maps."""
        self.private = max(self.private, psutil.Process().memory_full_info().uss)


def _start(name: str, config: str, root: str, processes: int = 1) -> None:
    keys = {"data.format": "csv", "data.root": root, "run_dir": f"{config}, {name}", "test_untrained": False}
    keys |= {"wandb.mode": "offline", "trainer.devices": processes, "trainer.callbacks": f"{__name__}.Probe"}
    command = [sys.executable, "-m", "grouprw", "train", "--config", config, *(f"--{key}={keys[key]}" for key in keys)]
    checkout, started = os.fspath(Path(__file__).parents[1]), time.time()
    subprocess.run(command, env=os.environ | {"PYTHONPATH": checkout}, check=True, stdout=subprocess.DEVNULL)
    probes = [json.loads(Path(f"probe{rank}.json").read_text()) for rank in range(processes)]
    first, private = (max(column) for column in zip(*probes, strict=True))
    print(f"  {config}, {name}: {first - started:.1f} s to the first step, {private / 1e9:.2f} GB private a process")


def large_dataset(options: Namespace) -> None:
    """`grouprw train` on 100,000 views of drawn people and on 1,000, each start as a new process."""
    for root, people, groups in (("small", 400, GROUPS // 100), ("large", 4000, GROUPS)):
        compose(DrawnPeople(people), Path(root), seed=0, test_people=200, train_groups=groups, test_groups=100)
    for config in ("demo.yaml", "small.yaml"):
        _start("1,000 views", config, "small")
        _start("first start", config, "large")
        _start("second start", config, "large")
        _start("two processes", config, "large", 2)
    print(
        f"  the crops of both take {sum(path.stat().st_size for path in Path('cache/crops').rglob('*')) / 1e9:.1f} GB"
    )


def _write_city1m(root: Path, pictures: int) -> None:
    """Made-up labels with 2 to 6 people a group, 160 views of each, and a tenth of the test views as queries.

    Each picture is a few bytes, and a link to one of `DISTINCT` files. The memory of a check does not depend on that.
    """
    rng, sources = np.random.default_rng(0), [root / f"{number}.jpg" for number in range(DISTINCT)]
    for size in range(2, 7):
        (root / f"Images_{size}").mkdir(parents=True)
    for source in sources:
        source.write_bytes(encode_picture(rng.integers(256, size=(32, 64, 3), dtype=np.uint8), quality=20))
    with ExitStack() as stack:
        files = [stack.enter_context((root / f"{x}_part1.txt").open("w")) for x in ("train", "query", "gallery")]
        for number in range(pictures):
            group, size = number // 160, 2 + number // 160 % 5
            name = f"{group:07}_pCount{size}_cam{1 + number % 8}_{number:07}_day.jpg"
            os.link(sources[number % DISTINCT], root / f"Images_{size}" / name)
            boxes = (rng.random((size, 4)) * (50, 10, 5, 10) + (0, 0, 3, 10)).tolist()
            people = (f"{who},{x:.4f},{y:.4f},{w:.4f},{h:.4f},1.5" for who, (x, y, w, h) in enumerate(boxes))
            print(name, *people, file=files[0 if number < pictures * 0.8 else 1 if rng.random() < 0.1 else 2])


def city1m(options: Namespace) -> None:
    """`grouprw check` on as many pictures as City1M has, twice, each as a new process."""
    _write_city1m(Path("city1m"), CITY1M)
    command = [sys.executable, "-m", "grouprw", "check", "--data.format", "city1m", "--data.root", "city1m"]
    for name in ("first", "second"):
        _, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.executable, command), 0)
        if status:
            raise subprocess.CalledProcessError(status, command)
        busy, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9
        print(f"  the {name} check: {busy:.0f} s of a core, {memory:.2f} GB at most", flush=True)


CASES = [large_dataset, city1m]
