"""Before a run: everything that needs the internet."""

from pathlib import Path

from lightning.pytorch.callbacks import LambdaCallback

from grouprw.config.schema import Config
from grouprw.data.splits import repeated_groups
from grouprw.progress import say
from grouprw.runs.trainer import build_trainer, hardware_arguments
from grouprw.training.datamodule import GroupDataModule
from grouprw.training.module import GroupReID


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
