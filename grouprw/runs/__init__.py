"""One run from config to metrics.json: its folder, its Trainer and its logs."""
