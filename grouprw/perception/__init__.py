"""Pretrained models that look at a whole picture: depth and person detection."""
