"""Calibration, fitted whenever the model is validated."""

from lightning.pytorch import Callback, LightningModule, Trainer

from grouprw.evaluation.calibration import calibrate
from grouprw.training.module import GroupReID


class Calibrate(Callback):
    """Fits the line from scores to probabilities. A checkpoint that is saved before the next step holds it."""

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, GroupReID)
        if module.results and not trainer.sanity_checking:
            module.record.calibration = calibrate(module.results)


class ValidateAtTheEnd(Callback):
    """Lightning validates whenever it is told to stop, so the last step tells it to."""

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: object) -> None:
        if trainer.global_step >= trainer.max_steps:
            trainer.should_stop, trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = True, None, None
        if trainer.should_stop and trainer.check_val_every_n_epoch:
            trainer.check_val_every_n_epoch = 1  # or it would wait for the right epoch
