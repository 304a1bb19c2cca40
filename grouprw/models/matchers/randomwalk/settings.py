"""The keys of the random-walk matcher."""

from typing import Literal

from pydantic import NonNegativeInt, PositiveInt

from grouprw.settings import Settings


class RandomWalkSettings(Settings):
    selection: Literal["soft", "paper", "none"] = "soft"
    """The random walk. `soft` weighs all candidate graphs, `paper` keeps the best mean, `none` keeps everyone."""
    walk_steps: PositiveInt = 1
    """Applications of equation 2."""
    rounds: NonNegativeInt = 2
    """T: rounds of inter-graph attention. With 0 the readout pools the people as they were encoded."""
    width: PositiveInt = 64
    """d: width of a part inside the attention."""
    assignment: bool = True
    """Add one-to-one assignment, with a learned cost for the unmatched, to the readout. The paper has none."""
