"""The keys of the random-walk matcher."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from grouprw.settings import Settings


class RandomWalkSettings(Settings):
    selection: Literal["across", "soft", "paper", "none"] = "across"
    """The walk. `across` steps to the other view and back, `soft` weighs all candidate graphs, `paper` keeps one."""
    walk_steps: PositiveInt = 1
    """Applications of equation 2 inside a candidate graph."""
    attention: Literal["similarities", "features"] = "similarities"
    """What inter-graph attention updates. `features` is the paper's. Each brings its own readout."""
    rounds: NonNegativeInt = 1
    """T: rounds of inter-graph attention. 0 turns it off."""
    width: PositiveInt = 64
    """d: width of a part in the candidate graphs, the attention on features and the readout."""
    assignment: bool = True
    """Score by one-to-one assignment, with a learned cost for the unmatched. The paper has only the readout."""
    saturation: bool = True
    """Let no single likeness, and no mere number of people, make a high score."""
    weigh_parts: bool = False
    """Learn how much each part counts. What suits the training people seldom suits others."""
