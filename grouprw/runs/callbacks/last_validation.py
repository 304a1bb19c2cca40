"""The validation of a run's last step."""

from lightning.pytorch import Callback, LightningModule, Trainer


class ValidateAtTheEnd(Callback):
    """Lightning validates whenever it is told to stop, so the last step tells it to."""

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: object) -> None:
        if trainer.global_step >= trainer.max_steps:
            trainer.should_stop, trainer.fit_loop.min_epochs, trainer.fit_loop.epoch_loop.min_steps = True, None, None
        if trainer.should_stop and trainer.check_val_every_n_epoch:
            trainer.check_val_every_n_epoch = 1  # or it would wait for the right epoch
