"""The LightningModule and the LightningDataModule, their checkpoints and their exports."""
