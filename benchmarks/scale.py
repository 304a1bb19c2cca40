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


def _start(name: str, processes: int) -> None:
    keys = {"data.root": "data", "run_dir": name, "wandb.mode": "offline", "trainer.devices": processes}
    arguments = [f"--{key}={value}" for key, value in (keys | {"trainer.callbacks": f"{__name__}.Probe"}).items()]
    checkout, started = os.fspath(Path(__file__).parents[1]), time.time()
    command = [sys.executable, "-m", "grouprw", "train", "--config", "small.yaml", *arguments]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": checkout}, check=True, stdout=subprocess.DEVNULL)
    firsts, privates = zip(
        *(json.loads(Path(f"probe{rank}.json").read_text()) for rank in range(processes)), strict=True
    )
    print(f"  {name}: {max(firsts) - started:.1f} s to the first step, {max(privates) / 1e9:.2f} GB private a process")


def large_dataset(options: Namespace) -> None:
    """`grouprw train` with small.yaml on 100,000 training views of drawn people, each start as a new process."""
    views = compose(DrawnPeople(4000), Path("data"), seed=0, test_people=200, train_groups=GROUPS, test_groups=100)
    print(f"  {len(views):,} views of {sum(map(len, views)):,} people", flush=True)
    del views
    for name, processes in (("first start", 1), ("second start", 1), ("two processes", 2)):
        _start(name, processes)
    print(f"  the crop cache holds {sum(path.stat().st_size for path in Path('cache/crops').rglob('*')) / 1e9:.1f} GB")


CASES = [large_dataset]
