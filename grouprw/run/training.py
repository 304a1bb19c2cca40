"""Training a method, from the start or from its folder's last.ckpt, and then testing it."""

from collections.abc import Iterator
from functools import partial

import torch
from torch.utils.data import DataLoader, Sampler

from grouprw.data.batches import TrainingBatches, identities, steps_per_epoch
from grouprw.data.dataset import repeated_groups
from grouprw.errors import InputError
from grouprw.retrieval.contract import TrainedMethod
from grouprw.retrieval.describe import prepare
from grouprw.retrieval.evaluate import evaluate
from grouprw.retrieval.protocol import Task
from grouprw.run.checkpoint import read_checkpoint, record, restore
from grouprw.run.cluster import plan_cluster
from grouprw.run.config import Config
from grouprw.run.folder import RunFolder
from grouprw.run.job import Job, headline, view_keys
from grouprw.run.methods import METHODS
from grouprw.run.supervisor import Keeper, Monitor


def train(config: Config, again: bool = True) -> RunFolder:
    """Without `again`, a run that has its metrics is left as it is; with it, such a run is only tested again."""
    if not METHODS[config.method].trained:
        raise InputError(f"the method {config.method} is not trained: run test.py with this config")
    start = read_checkpoint(config.init_from) if config.init_from else None
    job = Job("train", config, start)
    if job.folder.metrics.exists() and not again:
        return job.folder
    steps = _steps(job)
    cluster = plan_cluster(config.trainer, steps)
    views = min(config.data.groups_per_batch, len(repeated_groups(job.dataset.train))) * config.data.views_per_group
    if views < cluster.trainer.world_size:
        raise InputError(f"a batch of {views} views cannot be shared by {cluster.trainer.world_size} processes")
    torch.manual_seed(config.seed)
    if start:
        method = restore(config, start)
    else:
        method = METHODS[config.method].load()(config.model, pretrained=not job.folder.checkpoint.exists())

    with job.running(cluster):
        task, extras = job.test_task(method), {}
        done = read_checkpoint(job.folder.checkpoint).step if job.folder.checkpoint.exists() else 0
        if done:
            job.say(f"Resuming after step {done} of {steps}")
        elif config.test_untrained:
            extras["untrained"] = job.evaluate(method, task).metrics
            job.say(f"Untrained: {headline(extras['untrained'])}")
        if done < steps:
            _fit(job, method, done, steps, view_keys(job.dataset.train) | (start.seen if start else set()))
        checkpoint = read_checkpoint(job.folder.checkpoint)
        job.conclude(restore(config, checkpoint), task, checkpoint, **extras)
    return job.folder


class _Remaining(Sampler[int]):
    """The steps still to take. Its length is the whole run's, since Lightning counts on from the checkpoint."""

    def __init__(self, done: int, steps: int) -> None:
        self.done, self.steps = done, steps

    def __iter__(self) -> Iterator[int]:
        return iter(range(self.done, self.steps))

    def __len__(self) -> int:
        return self.steps


def _steps(job: Job) -> int:
    settings, epoch = job.config.trainer, steps_per_epoch(job.dataset.train, job.config.data)
    limits = [limit for limit in (settings.max_steps, settings.max_epochs and settings.max_epochs * epoch) if limit]
    if not limits:
        raise InputError("say how long to train with trainer.max_steps or trainer.max_epochs")
    return min(limits)


def _fit(job: Job, method: TrainedMethod, done: int, steps: int, seen: frozenset[str]) -> None:
    config, dataset, cluster = job.config, job.dataset, job.cluster
    with job.timing("prepare"):
        views = prepare(dataset.train, method.needs, cluster.device)
        batches = TrainingBatches(views, method.needs.crop_size, method.needs.veil, config.data, config.seed)
        validation = Task(prepare(dataset.val, method.needs, cluster.device))
    on_gpu = cluster.device.type == "cuda"
    workers = config.data.workers if config.data.workers is not None else 4 * on_gpu
    loader = DataLoader(batches, None, sampler=_Remaining(done, steps), num_workers=workers, pin_memory=on_gpu)
    torch.manual_seed(config.seed)
    method.start_training(len(identities(views)), steps, config.seed)
    validate = partial(evaluate, method, validation, cluster.precision) if validation.answerable else None
    describe_run = partial(record, config, dataset.name, seen)
    cluster.trainer.callbacks += [  # type: ignore[attr-defined]
        Monitor(job.tracker, config.trainer.log_every_n_steps),
        Keeper(job.folder.checkpoint, config.trainer, job.tracker, job.requeue, validate, describe_run),
    ]
    with job.timing("train"), job.requeue.between_steps():
        cluster.trainer.fit(
            method.train(), loader, ckpt_path=job.folder.checkpoint if done else None, weights_only=True
        )
