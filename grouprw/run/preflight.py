"""Before a run: a dataset's counts, and everything that needs the internet."""

from collections.abc import Sequence

from grouprw.data.dataset import load_dataset
from grouprw.data.settings import DataSettings
from grouprw.data.view import View
from grouprw.retrieval.describe import prepare
from grouprw.retrieval.protocol import Task
from grouprw.run.cluster import plan_cluster
from grouprw.run.config import Config
from grouprw.run.job import test_views
from grouprw.run.methods import METHODS


def _counts(name: str, views: Sequence[View]) -> str:
    people = [person for view in views for person in view.people]
    counts = [len({view.image for view in views}), len(views), len({view.group for view in views})]
    counts += [len(people), people.count(""), len(set(people) - {""}), max(map(len, views))]
    return f"{name:<12}" + "".join(f"{count:>13,}" for count in counts)


def report_on(settings: DataSettings) -> None:
    dataset = load_dataset(settings)
    task = Task(dataset.test)
    sought = {view.group for view in dataset.test if view.role != "gallery"}
    splits = {
        "train": dataset.train + dataset.val,
        "  held out": dataset.val,
        "test": [view for view in dataset.test if view.group in sought],
        "distractors": [view for view in dataset.test if view.group not in sought],
    }
    print(f"{dataset.name}, protocol: {dataset.protocol}")
    columns = ("pictures", "views", "groups", "boxes", "unlabelled", "people", "largest view")
    print(" " * 12 + "".join(f"{column:>13}" for column in columns))
    print("\n".join(_counts(name, views) for name, views in splits.items() if views))
    unanswerable = len(task.queries) - task.answerable
    print(
        f"{len(task.queries):,} queries ({unanswerable:,} with no possible match), {len(task.gallery):,} gallery views"
    )
    task.require_matches(str(settings.root))


def fill_caches(config: Config) -> None:
    dataset, entry = load_dataset(config.data), METHODS[config.method]
    method = entry.load()(config.model, True if entry.trained else None)
    cluster = plan_cluster(config.trainer)
    cluster.start()
    views = dataset.train + dataset.val + test_views(dataset, config.data, cluster.device)
    prepare(views, method.needs, cluster.device)
    if cluster.trainer.is_global_zero:
        print(f"The models are downloaded and the caches are full for {len(views):,} views")
