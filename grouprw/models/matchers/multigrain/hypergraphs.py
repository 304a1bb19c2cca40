"""Views as weighted hyper-graphs, kept together by size."""

from typing import NamedTuple

import torch
from torch import Tensor

from grouprw.models.descriptions import Descriptions
from grouprw.models.matchers.multigrain.geometry import shapes_of


class Hypergraphs(NamedTuple):
    """B views of n people: the first three fields of `Shapes`, and the importance of each order."""

    edges: Tensor
    sines: Tensor
    triples: Tensor
    people: Tensor
    """(B, n)"""
    pairs: Tensor
    """(B, n, n)"""
    triangles: Tensor
    """(B, n, n, n)"""


def distinct(n: int, order: int, device: torch.device) -> Tensor:
    """(n,) * order booleans for order 2 or 3: no person occurs twice (equation 17, with its 0 and 1 put right)."""
    two = ~torch.eye(n, dtype=torch.bool, device=device)
    return two if order == 2 else two[:, :, None] & two[:, None] & two


def _to_mean_one(values: Tensor) -> Tensor:
    mask = distinct(values.shape[1], values.ndim - 1, values.device)
    axes = tuple(range(1, values.ndim))
    return values * mask.sum() / (values * mask).sum(axes, keepdim=True).clamp(min=1e-9)


def subgroup_importance(people: Tensor, edge_stability: Tensor, triangle_stability: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 13 with lambda = 1 / k, each order scaled to a mean of 1 in its view, as the people's is."""
    pairs = _to_mean_one(edge_stability + (people[:, :, None] + people[:, None]) / 2)
    return pairs, _to_mean_one(triangle_stability + (pairs[:, :, :, None] + pairs[:, :, None] + pairs[:, None]) / 3)


class Side:
    """The queries or the gallery. Every importance starts at 1."""

    def __init__(self, described: Descriptions) -> None:
        self.described, self.importance = described, torch.ones_like(described.layout[:, 0])
        self.stability, self._place = torch.empty_like(self.importance), torch.empty_like(described.sizes)
        self._shapes, self._people, self._graphs = {}, {}, {}
        for n in described.sizes.unique().tolist():
            views = (described.sizes == n).nonzero()[:, 0]
            self._place[views] = torch.arange(len(views), device=views.device)
            self._people[n] = people = described.members(views, n)
            self._shapes[n] = shapes = shapes_of(described.layout[people, :4])
            self.stability[people] = shapes.stability
            self._graphs[n] = Hypergraphs(*shapes[:3], *map(torch.ones_like, shapes[3:]))

    def reweigh(self, importance: Tensor) -> None:
        """Take the people's `importance` (N,), and carry it up to pairs and triples."""
        self.importance = importance
        for n, shapes in self._shapes.items():
            people = importance[self._people[n]]
            self._graphs[n] = Hypergraphs(*shapes[:3], people, *subgroup_importance(people, *shapes[4:]))

    def graphs(self, views: Tensor, n: int) -> Hypergraphs:
        return Hypergraphs(*(tensor.index_select(0, self._place[views]) for tensor in self._graphs[n]))
