"""The CSV log and W&B. Only the first process writes to them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lightning.pytorch.loggers import CSVLogger

from grouprw.run.folder import RunFolder
from grouprw.version import code_version
from grouprw.wandb_run import start_wandb


class Tracker:
    """With no folder, it drops everything."""

    def __init__(self, folder: RunFolder | None = None) -> None:
        self.csv: CSVLogger | None = None
        self.run: Any = None
        self.pictures = False
        if folder is None:
            return
        config = folder.config
        self.csv, self.pictures = CSVLogger(folder.path, name="logs"), config.wandb.pictures
        if config.wandb.mode != "disabled":
            # A sweep's agent names the run itself.
            naming = {} if "WANDB_SWEEP_ID" in os.environ else {"id": folder.run_id, "name": config.name}
            described = config.flat() | {"code_version": code_version()}
            offline = config.wandb.mode == "offline"
            self.run = start_wandb(folder.path, config.wandb.project, offline, config=described, **naming)
            # A resumed run repeats the steps since its checkpoint, which W&B's own counter would refuse.
            self.run.define_metric("*", step_metric="trainer/global_step")

    def log(self, values: Mapping[str, float], step: int) -> None:
        if self.csv:
            self.csv.log_metrics(dict(values), step)
            self.csv.save()
        if self.run:
            self.run.log({**values, "trainer/global_step": step})

    def conclude(self, summary: Mapping[str, Any], cmc: Sequence[float], figures: Sequence[Path]) -> None:
        if not self.run:
            return
        import wandb

        curve = wandb.Table(["rank", "percent"], [list(point) for point in enumerate(cmc, 1)])
        self.run.log({"test/cmc": wandb.plot.line(curve, "rank", "percent", title="CMC")})
        if self.pictures:
            self.run.log({f"figures/{path.stem}": wandb.Image(str(path)) for path in figures})
        self.run.summary.update(dict(summary))


@contextmanager
def tracking(folder: RunFolder) -> Iterator[Tracker]:
    """Hold the run's folder and log to it."""
    with folder.claim():
        tracker, exit_code = Tracker(folder), 1
        try:
            yield tracker
            exit_code = 0
        finally:
            if tracker.run:
                tracker.run.finish(exit_code)
