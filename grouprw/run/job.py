"""What training and testing have in common: a checked dataset, a folder, the processes and the final test."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

import torch

from grouprw.data.dataset import Dataset, load_dataset
from grouprw.data.settings import DataSettings
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.report.figures import save_run_figures
from grouprw.report.standings import METRICS
from grouprw.retrieval.contract import Method
from grouprw.retrieval.describe import prepare
from grouprw.retrieval.evaluate import Results, evaluate
from grouprw.retrieval.protocol import Task
from grouprw.run.checkpoint import Checkpoint, method_for_test
from grouprw.run.cluster import Cluster, plan_cluster
from grouprw.run.config import Config
from grouprw.run.folder import RunFolder
from grouprw.run.record import write_metrics
from grouprw.run.slurm import Requeue
from grouprw.run.tracking import Tracker, tracking
from grouprw.scene.detector import PersonDetector, with_detected_boxes
from grouprw.storage import digest, file_digest


def view_keys(views: Sequence[View]) -> frozenset[str]:
    return frozenset(digest(view.content)[:12] for view in views)


def test_views(dataset: Dataset, settings: DataSettings, device: torch.device) -> list[View]:
    if settings.boxes == "labelled":
        return dataset.test
    return with_detected_boxes(dataset.test, PersonDetector(settings.detector).to(device))


def headline(metrics: dict[str, Any]) -> str:
    return "  ".join(f"{name} {metrics[key]:.1f}" for key, name in METRICS.items() if metrics[key] is not None)


class Job:
    """Building one checks the dataset, and `weights` against it; nothing is written or started until `running`."""

    cluster: Cluster
    tracker: Tracker

    def __init__(self, command: str, config: Config, weights: Checkpoint | None) -> None:
        self.config, self.requeue, self.seconds = config, Requeue(), dict[str, float]()
        with self.timing("prepare"):
            self.dataset: Dataset = load_dataset(config.data)
        Task(self.dataset.test).require_matches(str(config.data.root))
        if weights and (seen := weights.seen & view_keys(self.dataset.test)):
            raise InputError(
                f"{weights.path} was trained on {len(seen)} of these {len(self.dataset.test)} test views; keep the"
                " data.protocol and data.trial that it was trained with"
            )
        inputs = {"dataset": self.dataset.fingerprint, "weights": file_digest(weights.path) if weights else None}
        self.folder = RunFolder(config, {"command": command, **inputs})

    @contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[stage] = self.seconds.get(stage, 0) + time.perf_counter() - start

    @contextmanager
    def running(self, cluster: Cluster) -> Iterator[None]:
        self.cluster = cluster
        with tracking(self.folder) if cluster.trainer.is_global_zero else nullcontext(Tracker()) as self.tracker:
            cluster.start()
            self.say(f"{self.config.name} on {self.dataset.name}, in {self.folder.path}")
            yield
            cluster.trainer.strategy.barrier()

    def say(self, text: str) -> None:
        if self.cluster.trainer.is_global_zero:
            print(text, flush=True)

    def test_task(self, method: Method) -> Task:
        with self.timing("prepare"):
            views = test_views(self.dataset, self.config.data, self.cluster.device)
            return Task(prepare(views, method.needs, self.cluster.device))

    def evaluate(self, method: Method, task: Task) -> Results:
        method.to(self.cluster.device).eval()
        return evaluate(method, task, self.cluster.precision, self.config.data.centre_cameras)

    def conclude(self, method: Method, task: Task, checkpoint: Checkpoint | None, **extras: Any) -> None:
        """Score the test split and write down the result."""
        results = self.evaluate(method, task)
        if not self.cluster.trainer.is_global_zero:
            return
        extras["seconds"] = {stage: round(value, 2) for stage, value in (self.seconds | results.seconds).items()}
        metrics = write_metrics(self.folder, self.dataset, checkpoint, results, extras)
        figures = save_run_figures(self.folder.path / "figures", results, method)
        summary = {f"test/{key}": value for key, value in results.metrics.items() if value is not None}
        self.tracker.log(summary, checkpoint.step if checkpoint else 0)
        self.tracker.conclude(summary, results.cmc, figures)
        if missing := metrics["queries_without_match"]:
            self.say(f"{missing} of {metrics['queries']} queries have no possible match and are not scored")
        self.say(f"Test: {headline(metrics)}" + (" (cameras centred)" if metrics["centre_cameras"] else ""))


def test(config: Config, checkpoint: Checkpoint | None, again: bool = True) -> RunFolder:
    """Score the test split. Without `again`, a run that has its metrics is left as it is."""
    method = method_for_test(config, checkpoint)
    job = Job("test", config, checkpoint)
    if again or not job.folder.metrics.exists():
        with job.running(plan_cluster(config.trainer)):
            job.conclude(method, job.test_task(method), checkpoint)
    return job.folder
