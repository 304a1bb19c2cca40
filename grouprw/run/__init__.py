"""One run from config to metrics.json: its folder, checkpoints, logs and processes."""
