"""The attention and the readout as dense products, beside the same layers in torch-geometric."""

from argparse import Namespace
from functools import partial

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing
from torch_geometric.nn.aggr import AttentionalAggregation
from torch_geometric.utils import softmax

from benchmarks.harness import DEVICE, race
from grouprw.models.matchers.randomwalk.attention import InterGraphAttention, Readout

PARTS, WIDTH = 5, 64


class _Messages(MessagePassing):
    def forward(self, senders: Tensor, receivers: Tensor, edges: Tensor) -> Tensor:
        return self.propagate(edges, keys=(senders, receivers), size=(len(senders), len(receivers)))

    def message(self, keys_i: Tensor, keys_j: Tensor, index: Tensor, size_i: int) -> Tensor:
        importance = (keys_i * keys_j).sum(1) / keys_j.shape[1] ** 0.5
        return softmax(importance, index, num_nodes=size_i)[:, None] * keys_j


def _sparse_attention(layer: InterGraphAttention, passing: _Messages, sides: Tensor, edges: Tensor) -> Tensor:
    """Of `sides` (2, B, n, P, d). Every person is joined with everyone in the other view."""
    parts = sides.flatten(1, 2)
    keys = layer.project(parts).flatten(2)
    messages = torch.stack([passing(keys[1], keys[0], edges), passing(keys[0], keys[1], edges)])
    return (parts + layer.update(torch.cat([parts, messages.view_as(parts)], -1))).view_as(sides)


def _sparse_readout(layer: Readout, pool: AttentionalAggregation, parts: Tensor, owners: Tensor) -> Tensor:
    return layer.project(pool(parts.flatten(0, 1).flatten(1), owners).view(-1, PARTS, WIDTH)).flatten(1)


@torch.no_grad()
def message_passing(options: Namespace) -> None:
    """Inter-graph attention and its readout against torch-geometric's message passing and pooling, on equal pairs."""
    torch.manual_seed(0)
    attend, readout = InterGraphAttention(WIDTH).to(DEVICE), Readout(WIDTH).to(DEVICE)
    readout.gate.normal_()
    pool = AttentionalAggregation(
        lambda x: x.view(-1, PARTS, WIDTH).mean(1) @ (readout.gate @ readout.project.weight)[:, None]
    )
    for pairs, n in ((2000, 3), (500, 8)):
        sides, bias = torch.randn(2, pairs, n, PARTS, WIDTH, device=DEVICE), torch.zeros(pairs, n, device=DEVICE)
        people = torch.arange(pairs * n, device=DEVICE).view(pairs, n)
        edges = torch.stack([people[:, None].expand(-1, n, -1).flatten(), people.repeat_interleave(n)])
        layers = {
            "attention": (
                lambda sides=sides, bias=bias: torch.stack(attend(*sides, bias, bias, bias[..., None])),
                partial(_sparse_attention, attend, _Messages(), sides, edges),
            ),
            "readout": (
                partial(readout, sides[0], bias),
                partial(_sparse_readout, readout, pool, sides[0], people.flatten() // n),
            ),
        }
        for name, (dense, sparse) in layers.items():
            torch.testing.assert_close(dense(), sparse(), atol=1e-4, rtol=1e-4)
            times = race(7 * options.repeats, dense=dense, sparse=sparse)
            print(f"  {name}, {n} people a view: torch-geometric takes {times['sparse'] / times['dense']:.1f}x as long")


CASES = [message_passing]
