"""Before a run: a dataset's counts, and everything that needs the internet."""

from collections.abc import Sequence
from pathlib import Path

from lightning.pytorch.callbacks import LambdaCallback

from grouprw.config.schema import Config
from grouprw.data.dataset import load_dataset
from grouprw.data.settings import DataSettings
from grouprw.data.splits import repeated_groups
from grouprw.data.view import View
from grouprw.evaluation.protocol import Task
from grouprw.progress import say
from grouprw.report.tables import CAMERAS
from grouprw.runs.trainer import build_trainer, hardware_arguments
from grouprw.training.datamodule import GroupDataModule
from grouprw.training.module import GroupReID


def _counts(name: str, views: Sequence[View]) -> str:
    people = [person for view in views for person in view.people]
    counts = [len({view.image for view in views}), len(views), len({view.group for view in views} - {""})]
    counts += [len(people), people.count(""), len(set(people) - {""}), max(map(len, views))]
    return f"{name:<12}" + "".join(f"{count:>13,}" for count in counts)


def report_on(settings: DataSettings) -> None:
    dataset = load_dataset(settings)
    task = Task(dataset.test)
    sought = {view.group for view in dataset.test if view.role != "gallery"} - {""}
    splits = {
        "train": dataset.train + dataset.val,
        "  held out": dataset.val,
        "test": [view for view in dataset.test if view.group in sought],
        "distractors": [view for view in dataset.test if view.group not in sought],
    }
    print(f"{dataset.name}, protocol: {dataset.protocol}, cameras {CAMERAS[task.cameras_known]}")
    columns = ("pictures", "views", "groups", "boxes", "unlabelled", "people", "largest view")
    print(" " * 12 + "".join(f"{column:>13}" for column in columns))
    print("\n".join(_counts(name, views) for name, views in splits.items() if views))
    unanswerable = len(task.queries) - task.answerable
    print(
        f"{len(task.queries):,} queries ({unanswerable:,} with no possible match), {len(task.gallery):,} gallery views"
    )
    for note in dataset.notes + task.caveats:
        print(note)
    if not dataset.only_trains:
        task.require_matches(str(settings.root))


def fill_caches(config: Config) -> None:
    """A Trainer that predicts nothing starts the processes, which share the work."""
    arguments = {"limit_predict_batches": 0} | hardware_arguments(config, {})
    data = GroupDataModule.from_config(config)
    dataset, model = data.dataset, GroupReID.from_config(config)

    def fill(*_: object, **__: object) -> None:
        data.task("val")
        if config.trains and len(repeated_groups(dataset.train)) > 1:
            data.training_batches()
        else:
            data.task("train")

    trainer = build_trainer(config, arguments, [LambdaCallback(setup=fill)], Path(), steps=-1)
    trainer.predict(model, data)
    views = len(dataset.train) + len(dataset.val) + len(dataset.test)
    say(f"The models are downloaded and the caches are full for {views:,} views")
