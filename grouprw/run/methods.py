"""The methods by name. Their modules load only when one is built, which keeps the command line quick."""

from importlib import import_module
from typing import Any, NamedTuple

from grouprw.multigrain.settings import MultiGrainSettings
from grouprw.randomwalk.settings import RandomWalkSettings
from grouprw.settings import Settings


class Entry(NamedTuple):
    settings: type[Settings]
    module: str
    name: str
    trained: bool

    def load(self) -> Any:
        return getattr(import_module(self.module), self.name)


METHODS = {
    "randomwalk": Entry(RandomWalkSettings, "grouprw.randomwalk.module", "RandomWalk", trained=True),
    "multigrain": Entry(MultiGrainSettings, "grouprw.multigrain.module", "MultiGrain", trained=False),
}
