"""The end of a test: metrics.json, the figures, and W&B's summary."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lightning.pytorch import Callback, LightningModule, Trainer

from grouprw.progress import say
from grouprw.report.figures import save_run_figures
from grouprw.report.reliability_plot import reliability_plot
from grouprw.report.tables import CAMERAS, METRICS
from grouprw.runs.callbacks.monitor import Monitor
from grouprw.runs.folder import RunFolder
from grouprw.runs.metrics_file import write_metrics
from grouprw.storage import write_text
from grouprw.training.checkpoint import Record
from grouprw.training.datamodule import GroupDataModule
from grouprw.training.module import GroupReID


def headline(metrics: Mapping[str, Any]) -> str:
    return "  ".join(f"{name} {metrics[key]:.1f}" for key, name in METRICS.items() if metrics[key] is not None)


class Report(Callback):
    def __init__(self, folder: RunFolder, data: GroupDataModule, monitor: Monitor) -> None:
        self.folder, self.data, self.monitor = folder, data, monitor
        self.trained: Record | None = None
        """Of the checkpoint that is tested."""
        self.wandb: Any = None
        self.baseline = False
        """Whether the test under way is the one before training."""
        self.untrained: Mapping[str, Any] | None = None

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        if self.data.dataset.test:
            self.data.task("test")  # a depth model or a detector that cannot be had should stop a run before it trains

    def on_test_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroupReID)
        if not trainer.is_global_zero or (results := module.results) is None:
            return
        if self.baseline:
            self.untrained = results.metrics
            say(f"Untrained: {headline(results.metrics)}")
            return
        earlier = self.folder.earlier_metrics()  # a finished run that is tested again keeps what its training measured
        trained_for = self.monitor.seconds or earlier.get("seconds", {}).get("train")
        seconds = {"prepare": self.data.seconds, "train": trained_for} | results.seconds
        extras = {"untrained": untrained} if (untrained := self.untrained or earlier.get("untrained")) else {}
        extras["seconds"] = {stage: round(took, 2) for stage, took in seconds.items() if took is not None}
        metrics = write_metrics(self.folder, self.data.dataset, module.record, self.trained, results, extras)
        figures = save_run_figures(self.folder.path / "figures", results, module.needs.depth)
        if bins := metrics["reliability"]:
            write_text(self.folder.path / "figures" / "reliability.svg", reliability_plot({metrics["dataset"]: bins}))
        if self.wandb:
            self._summarise(results.metrics | {"cameras_known": results.task.cameras_known}, results.cmc, figures)
        if missing := metrics["queries_without_match"]:
            say(f"{missing} of {metrics['queries']} queries have no possible match and are not scored")
        for caveat in results.task.caveats:
            say(caveat)
        if metrics["test_statistics"]:
            say("These scores use the statistics of the test pictures, which published figures do not")
        if opened := metrics["open_set"]:
            found, rejected = opened["present_found"], opened["absent_rejected"]
            say(f"`grouprw match` would find {found:.0f}% of these groups, and reject {rejected:.0f}% if absent")
        centred = " (cameras centred)" if metrics["centre_cameras"] else ""
        say(f"Test: {headline(metrics)}  cameras {CAMERAS[metrics['cameras_known']]}{centred}")

    def _summarise(self, metrics: Mapping[str, float | None], cmc: Sequence[float], figures: Sequence[Path]) -> None:
        import wandb

        curve = wandb.Table(["rank", "percent"], [list(point) for point in enumerate(cmc, 1)])
        self.wandb.log({"test/cmc": wandb.plot.line(curve, "rank", "percent", title="CMC")})
        if self.folder.config.wandb.pictures:
            self.wandb.log({f"figures/{path.stem}": wandb.Image(str(path)) for path in figures})
        self.wandb.summary.update({f"test/{key}": value for key, value in metrics.items() if value is not None})
