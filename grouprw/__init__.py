"""Group re-identification.

Tensor shapes use these letters throughout the package:

    V     views                        N     people, over all views
    Q, G  query and gallery views      n, m  people in one query and one gallery view
    B     pairs of views               C     candidate graphs of one view
    P     parts of one person          D, d  width of a part, as encoded and inside the matcher
    H, W  height and width in pixels
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from grouprw.errors import InputError

if TYPE_CHECKING:
    from grouprw.matching.matcher import Matcher
    from grouprw.matching.ranking import Match
    from grouprw.matching.results import Matches
    from grouprw.matching.sources import Photo

__all__ = ["InputError", "Match", "Matcher", "Matches", "Photo"]
_HOMES = {"Matcher": "matcher", "Match": "ranking", "Matches": "results", "Photo": "sources"}


def __getattr__(name: str) -> Any:
    """Import on first use: torch takes seconds, which `grouprw --help` should not wait for."""
    if name not in _HOMES:
        raise AttributeError(f"module 'grouprw' has no attribute {name!r}")
    return getattr(import_module(f"grouprw.matching.{_HOMES[name]}"), name)
