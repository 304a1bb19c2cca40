"""Descriptions kept on disk, so that a gallery is described once."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from grouprw.data.pictures import Extents
from grouprw.data.view import View
from grouprw.hardware import Precision
from grouprw.retrieval.contract import Method
from grouprw.retrieval.describe import features_of, prepare
from grouprw.storage import atomic, digest


class Store:
    """One source's views by their content: only a new or changed picture or box is described again.

    With no path, nothing is kept.
    """

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.extents: Extents = {}
        self.entries: dict[str, tuple[Tensor, tuple[float, ...]]] = {}
        if path and path.exists():
            stored = torch.load(path, weights_only=True)
            self.extents = stored["extents"]
            features = stored["features"].split(stored["sizes"])
            self.entries = dict(zip(stored["keys"], zip(features, stored["nearness"], strict=True), strict=True))

    def describe(self, method: Method, views: Sequence[View], precision: Precision) -> tuple[list[View], list[Tensor]]:
        """The verified views with their nearness, and their features (n, P, D)."""
        keys = [digest(view.content) for view in views]
        missing = {key: view for key, view in zip(keys, views, strict=True) if key not in self.entries}
        prepared = prepare(list(missing.values()), method.needs, method.device)
        for key, view, described in zip(missing, prepared, features_of(method, prepared, precision), strict=True):
            self.entries[key] = described, view.nearness
        features, nearness = zip(*(self.entries[key] for key in keys), strict=True)
        if self.path and (missing or len(self.entries) > len(set(keys))):
            stored: dict[str, Any] = {"keys": keys, "features": torch.cat(features), "nearness": nearness}
            stored |= {"sizes": [len(view) for view in views], "extents": {view.digest: view.extent for view in views}}
            with atomic(self.path) as file:
                torch.save(stored, file)
        return [replace(view, nearness=near) for view, near in zip(views, nearness, strict=True)], list(features)
