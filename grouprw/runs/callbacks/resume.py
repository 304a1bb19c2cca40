"""Where a run stands when it starts, and what its checkpoints say about it."""

from collections.abc import Callable

from lightning.pytorch import Callback, LightningModule, Trainer

from grouprw.config.schema import Config
from grouprw.training.checkpoint import Record
from grouprw.training.module import GroupReID


class Resume(Callback):
    """`last` is the record of the run's own checkpoint, if it has one, and `steps` turns two limits into a length."""

    def __init__(self, config: Config, sources: dict[str, str], last: Record | None, steps: Callable[..., int]) -> None:
        self.config, self.sources, self.finished, self.extended_from = config, sources, False, []
        if last is not None:
            before, now = (steps(each.max_steps, each.max_epochs) for each in (last.config.trainer, config.trainer))
            same_time = last.config.trainer.others.get("max_time") == config.trainer.others.get("max_time")
            self.finished = last.step >= now or (last.chosen == "stopped early" and before == now and same_time)
            self.extended_from = last.extended_from + [last.step] * (now > before)

    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroupReID)
        record = module.record
        record.config, record.extended_from = self.config, self.extended_from
        record.sources = {key: record.sources[key] for key in record.sources if key.startswith("model.")} | self.sources
