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

from grouprw.errors import InputError as InputError

if TYPE_CHECKING:
    from grouprw.data.members import Member as Member
    from grouprw.data.view import View as View
    from grouprw.models.descriptions import Descriptions as Descriptions
    from grouprw.models.encoders.frozen import FrozenEncoder as FrozenEncoder
    from grouprw.models.encoders.histograms import ColourHistograms as ColourHistograms
    from grouprw.models.encoders.regions import RegionCovariance as RegionCovariance
    from grouprw.models.encoders.regions import VisualWords as VisualWords
    from grouprw.models.encoders.timm_encoder import TimmEncoder as TimmEncoder
    from grouprw.models.losses.group import GroupLoss as GroupLoss
    from grouprw.models.losses.rivals import MACGLoss as MACGLoss
    from grouprw.models.losses.rivals import UMSOTLoss as UMSOTLoss
    from grouprw.models.losses.step import Step as Step
    from grouprw.models.matchers.assignment import AssignmentMatcher as AssignmentMatcher
    from grouprw.models.matchers.cohort import CohortMatcher as CohortMatcher
    from grouprw.models.matchers.multigrain.matcher import MultiGrainMatcher as MultiGrainMatcher
    from grouprw.models.matchers.randomwalk.matcher import RandomWalkMatcher as RandomWalkMatcher
    from grouprw.models.matchers.rivals.covariance import CovarianceMatcher as CovarianceMatcher
    from grouprw.models.matchers.rivals.crrro_bro import CRRROBROMatcher as CRRROBROMatcher
    from grouprw.models.matchers.rivals.macg import MACGMatcher as MACGMatcher
    from grouprw.models.matchers.rivals.mirror import MirrorMatcher as MirrorMatcher
    from grouprw.models.matchers.rivals.umsot import UMSOTMatcher as UMSOTMatcher
    from grouprw.models.matchers.vectors import VectorMatcher as VectorMatcher
    from grouprw.models.matchers.views import Views as Views
    from grouprw.search.following.follow import follow as follow
    from grouprw.search.following.followed import Followed as Followed
    from grouprw.search.matcher import Matcher as Matcher
    from grouprw.search.ranking import Match as Match
    from grouprw.search.results import Matches as Matches
    from grouprw.search.sources import Photo as Photo
    from grouprw.tracking.tracked import Tracked as Tracked
    from grouprw.tracking.tracked import track as track
    from grouprw.training.datamodule import GroupDataModule as GroupDataModule
    from grouprw.training.module import GroupReID as GroupReID

BUILT_IN = {
    "TimmEncoder": "models.encoders.timm_encoder",
    "ColourHistograms": "models.encoders.histograms",
    "FrozenEncoder": "models.encoders.frozen",
    "RandomWalkMatcher": "models.matchers.randomwalk.matcher",
    "MultiGrainMatcher": "models.matchers.multigrain.matcher",
    "AssignmentMatcher": "models.matchers.assignment",
    "CohortMatcher": "models.matchers.cohort",
    "GroupLoss": "models.losses.group",
    "RegionCovariance": "models.encoders.regions",
    "VisualWords": "models.encoders.regions",
    "CovarianceMatcher": "models.matchers.rivals.covariance",
    "CRRROBROMatcher": "models.matchers.rivals.crrro_bro",
    "MirrorMatcher": "models.matchers.rivals.mirror",
    "MACGMatcher": "models.matchers.rivals.macg",
    "UMSOTMatcher": "models.matchers.rivals.umsot",
    "MACGLoss": "models.losses.rivals",
    "UMSOTLoss": "models.losses.rivals",
}
"""The classes that fill a slot as `grouprw.NAME`, and their modules. Any checkpoint may name these."""
_HOMES = BUILT_IN | {
    "Descriptions": "models.descriptions",
    "Followed": "search.following.followed",
    "GroupDataModule": "training.datamodule",
    "GroupReID": "training.module",
    "Match": "search.ranking",
    "Matcher": "search.matcher",
    "Matches": "search.results",
    "Member": "data.members",
    "Photo": "search.sources",
    "Step": "models.losses.step",
    "Tracked": "tracking.tracked",
    "VectorMatcher": "models.matchers.vectors",
    "View": "data.view",
    "Views": "models.matchers.views",
    "follow": "search.following.follow",
    "track": "tracking.tracked",
}
__all__ = ["InputError", *_HOMES]


def __getattr__(name: str) -> Any:
    """Import on first use: torch takes seconds, which `grouprw --help` should not wait for."""
    if name not in _HOMES:
        raise AttributeError(f"module 'grouprw' has no attribute {name!r}")
    return getattr(import_module(f"grouprw.{_HOMES[name]}"), name)
