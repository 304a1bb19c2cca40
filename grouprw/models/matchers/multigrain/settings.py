"""The keys of the multi-granularity matcher."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from grouprw.settings import Settings, Share


class MultiGrainSettings(Settings):
    granularity: Literal["global", "finer", "middle", "coarse"] = "coarse"
    """Match one crop of the whole group, people, people and pairs, or people, pairs and triples."""
    matching: Literal["multiorder", "hypergraph"] = "multiorder"
    """A layer of the walk for each order (algorithm 2), or all orders in one tensor."""
    importance: bool = True
    """Weigh people and subgroups by saliency, purity and stability."""
    iterations: PositiveInt = 5
    """Most rounds of matching and importance (algorithm 1)."""
    centred: bool = True
    """Take from each cosine how much its two people resemble the whole of the other side."""
    level: float = 2
    """Two people's similarity is 1/2 when their cosine is this many standard deviations above the mean."""
    geometry: Share = 0.1
    """Share of an edge's or a triangle's similarity that comes from its shape."""
    alpha: PositiveFloat = 1
    """Of equation 16: the larger, the less a difference in importance costs."""
    threshold: Share = 0.15
    """A match of lower similarity is undone (line 25 of algorithm 2)."""
    penalty: NonNegativeFloat = 0.2
    """Weight of the unmatched in equation 26."""
    walk_steps: PositiveInt = 6
    """Rounds of algorithm 2."""
    shortlist: PositiveInt = 100
    """Views of the other side that each view is matched with in full. The rest keep their cheap order, below them."""
