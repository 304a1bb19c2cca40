"""The Python API."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import torch

from grouprw.data.pictures import list_pictures
from grouprw.data.settings import DETECTOR, DetectorSettings
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.hardware import default_device, fastest_precision
from grouprw.matching.ranking import Match, Ranking
from grouprw.matching.results import Matches
from grouprw.matching.sources import Source, table_in, views_of, with_people
from grouprw.matching.store import Store
from grouprw.retrieval.contract import Descriptions
from grouprw.retrieval.describe import assemble
from grouprw.run.checkpoint import method_for_test, read_checkpoint
from grouprw.run.config import resolve
from grouprw.scene.detector import PersonDetector
from grouprw.storage import cache_folder, digest, file_digest
from grouprw.version import code_version


@dataclass(frozen=True)
class Described:
    """A source, ready to be matched any number of times."""

    views: list[View]
    descriptions: Descriptions
    skipped: list[str]

    @cached_property
    def columns(self) -> dict[str, list[int]]:
        """Positions of the views, by content."""
        columns: dict[str, list[int]] = {}
        for position, view in enumerate(self.views):
            columns.setdefault(repr(view.content), []).append(position)
        return columns


def _stamps(paths: Iterable[Path]) -> list[object]:
    """Changes when one of the files does, without reading them."""
    stamps: list[object] = []
    for path in paths:
        try:
            status = path.stat()
            stamps.append((path, status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns))
        except OSError:
            stamps.append(path)
    return stamps


class Matcher:
    """Finds groups again, with a trained checkpoint or, without one, with the untrained multi-granularity matcher."""

    def __init__(
        self,
        checkpoint: str | os.PathLike[str] | None = None,
        *,
        device: str | torch.device | None = None,
        detector: str = DETECTOR,
        threshold: float = DetectorSettings().threshold,
    ) -> None:
        stored = None if checkpoint is None else read_checkpoint(Path(checkpoint))
        config = stored.config if stored else resolve([("", {"method": "multigrain"})])
        self._method = method_for_test(config, stored).to(device or default_device())
        self._precision = fastest_precision(self._method.device)
        self._calibration = stored.calibration if stored else None
        self._detector_settings = DetectorSettings(model=detector, threshold=threshold)
        self._key = digest(file_digest(stored.path) if stored else None, self._precision, code_version())
        self._opened: dict[Path, tuple[list[Path], list[object], Described]] = {}

    @cached_property
    def _detector(self) -> PersonDetector:
        return PersonDetector(self._detector_settings).to(self._method.device)

    def describe(self, source: Source) -> Described:
        """Find and describe the people of a source. A folder's or a groups.csv's descriptions are cached on disk."""
        path = Path(source) if isinstance(source, str | os.PathLike) else None
        if path is None or not (path.is_dir() or table_in(path)):
            return self._describe(views_of(source), Store(None), str(path or "the pictures given"))
        listed = [table] if (table := table_in(path)) else list_pictures(path)
        if path in self._opened:
            pictures, stamps, described = self._opened[path]
            if stamps == _stamps(listed + pictures):
                return described
        listing, views = _stamps(listed), views_of(path)
        pictures = [view.image for view in views] if table else []
        stamps = listing + _stamps(pictures)
        store = Store(cache_folder("descriptions") / f"{digest(self._key, str(path.resolve()))}.pt")
        described = self._describe(views, store, str(path))
        self._opened[path] = pictures, stamps, described
        return described

    def _describe(self, views: list[View], store: Store, name: str) -> Described:
        views, skipped = with_people(views, lambda: self._detector, store.extents)
        if not views:
            raise InputError("\n  ".join([f"nothing to match in {name}", *(skipped[:10] or ["it has no pictures"])]))
        views, features = store.describe(self._method, views, self._precision)
        return Described(views, assemble(views, features, self._method.device), skipped)

    @torch.no_grad()
    def match(self, query: Source | Described, gallery: Source | Described, top: int = 5) -> Matches:
        """The `top` gallery views for each query view. A view never matches itself."""
        if top < 1:
            raise InputError(f"top is {top}, and has to be at least 1")
        ours, theirs = (side if isinstance(side, Described) else self.describe(side) for side in (query, gallery))
        comparison, device = self._method.compare(ours.descriptions, theirs.descriptions), self._method.device
        found: list[tuple[int, int, float]] = []
        for block in ours.descriptions.blocks(torch.arange(len(ours.views), device=device), theirs.descriptions):
            for row, scores in zip(block.tolist(), comparison.scores(block).cpu(), strict=True):
                itself = theirs.columns.get(repr(ours.views[row].content), [])
                scores[itself] = -torch.inf
                values, columns = scores.topk(min(top, len(scores) - len(itself)))
                found += [(row, *best) for best in zip(columns.tolist(), values.tolist(), strict=True)]
        pairs = torch.tensor([pair[:2] for pair in found], dtype=torch.long, device=device).view(-1, 2)
        rankings = [Ranking(view, []) for view in ours.views]
        for (row, column, score), explanation in zip(found, comparison.explain(*pairs.unbind(1)), strict=True):
            odds = float(self._calibration.probability(score, len(theirs.views))) if self._calibration else None
            matches = rankings[row].matches
            matches.append(Match(ours.views[row], theirs.views[column], len(matches) + 1, score, odds, explanation))
        return Matches(rankings, list(dict.fromkeys(ours.skipped + theirs.skipped)), self._method)
