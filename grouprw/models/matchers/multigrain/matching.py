"""Matching B pairs of views of one size, and their scores (section IV)."""

from typing import NamedTuple

from torch import Tensor

from grouprw.models.matchers.multigrain.hypergraphs import Hypergraphs
from grouprw.models.matchers.multigrain.orders import Order, build_orders
from grouprw.models.matchers.multigrain.settings import MultiGrainSettings
from grouprw.models.matchers.multigrain.walk import Step, multi_order_walk
from grouprw.models.matchers.shortlists import one_to_one


class Matching(NamedTuple):
    assigned: Tensor
    """(B, n, m) booleans: the walk's one-to-one mapping (line 24 of algorithm 2)."""
    kept: Tensor
    """(B, n, m) booleans: its representative matches (line 25)."""
    score: Tensor
    """(B,) equation 26."""


def _layers(orders: list[Order], settings: MultiGrainSettings) -> list[Step]:
    if settings.matching == "multiorder":
        return [order.step for order in orders]
    return [lambda x: sum((order.step(x) for order in orders[1:]), orders[0].step(x))]


def match(similarity: Tensor, query: Hypergraphs, gallery: Hypergraphs, settings: MultiGrainSettings) -> Matching:
    """`similarity` (B, n, m) is of the people, from 0 to 1."""
    orders = build_orders(similarity, query, gallery, settings)
    assigned = one_to_one(multi_order_walk(_layers(orders, settings), similarity, settings.walk_steps).contiguous())
    # A whole view is no candidate for being left out: undoing its one match would only erase the ranking.
    kept = assigned if settings.granularity == "global" else assigned & (similarity >= settings.threshold)
    unmatched = (query.people.sigmoid() * ~kept.any(2)).sum(1) + (gallery.people.sigmoid() * ~kept.any(1)).sum(1)
    return Matching(assigned, kept, sum((order.mean(kept.float()) for order in orders), -settings.penalty * unmatched))
