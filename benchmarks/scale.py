"""Training on a dataset of 100,000 views: the time to the first step, and each process's memory."""

import json
import os
import subprocess
import sys
import time
from argparse import Namespace
from pathlib import Path

import psutil
from lightning.pytorch import Callback, LightningModule, Trainer

from grouprw.data.synthetic.compose import compose
from grouprw.data.synthetic.demo import DrawnPeople

GROUPS, STEPS = 25_000, 20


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


CASES = [large_dataset]
