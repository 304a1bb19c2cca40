"""Rank-1 as others have reported it. None of it was reproduced here."""

from typing import NamedTuple


class Published(NamedTuple):
    dataset: str
    protocol: str
    method: str
    rank1: float
    source: str


_WALK, _GRAIN, _PBSOT = "arXiv 2410.05808", "arXiv 2407.14620", "github.com/CQRhinoZ/PBSOT"
PUBLISHED = (
    Published("CSG", "default, views cut at 5 people", "MACG", 63.2, _WALK),
    Published("CSG", "halves", "random walk", 80.1, _WALK),
    Published("CSG", "labelled", "UMSOT", 93.6, _PBSOT),
    Published("CSG", "labelled", "PBSOT", 96.35, _PBSOT),
    Published("CSG", "not checked", "HMGL", 95.3, "arXiv 2412.18766"),
    Published("Road Group", "halves, detected boxes", "multi-granularity", 79.0, _GRAIN),
    Published("Road Group", "halves", "MACG", 84.5, _WALK),
    Published("Road Group", "halves", "random walk", 85.6, _WALK),
    Published("Road Group", "not checked", "UMSOT", 88.9, _PBSOT),
    Published("Road Group", "not checked", "HMGL", 93.9, "arXiv 2412.18766"),
    Published("Road Group", "not checked", "PBSOT", 95.1, _PBSOT),
    Published("DukeMTMC Group", "halves, detected boxes", "multi-granularity", 47.4, _GRAIN),
    Published("DukeMTMC Group", "halves", "MACG", 57.4, _WALK),
    Published("DukeMTMC Group", "halves", "random walk", 71.8, _WALK),
)
