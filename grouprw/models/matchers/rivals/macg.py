"""MACG (Yan et al., 2020): context graphs of people's parts, with attention inside each view and across the two."""

from typing import Any, NamedTuple, cast

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from grouprw.models.masks import FAR
from grouprw.models.matchers.assignment import SCALE, best_assignment
from grouprw.models.matchers.views import Views, each_view
from grouprw.settings import Settings

SINKHORN_ROUNDS = 5
SHARPNESS, GATE = 20.0, 1.0
"""Where these start: the scale of the attention across two views, and how much of a partner is added."""


class MACGSettings(Settings):
    width: PositiveInt = 64
    """Of a message."""
    layers: PositiveInt = 1
    """Rounds of messages."""
    level: float = 0.3
    """Where the cosine starts at which two people are as likely to be one as to be left unmatched."""


class Graphs(NamedTuple):
    """B pairs of views after their messages."""

    group: Tensor
    """(B,) the cosine of the two readouts."""
    people: Tensor
    """(B, n, m) the cosines of the nodes."""
    assignment: Tensor
    """(B, n, m) the log-probability that two people are one."""


def node_cosines(query: Tensor, gallery: Tensor) -> Tensor:
    """(B, n, m) of nodes (B, n, ...) and (B, m, ...)."""
    query, gallery = query.flatten(2), gallery.flatten(2)
    return query @ gallery.mT / (query.norm(dim=2)[:, :, None] * gallery.norm(dim=2)[:, None]).clamp(min=1e-6)


def sinkhorn(logits: Tensor) -> Tensor:
    """(B, n, m) logs of a table whose rows and columns sum to 1 with a slack of logit 0, for whoever has no partner."""
    columns = torch.zeros_like(logits[:, :1])
    for _ in range(SINKHORN_ROUNDS):
        rows = F.softplus((logits - columns).logsumexp(2, keepdim=True))
        columns = F.softplus((logits - rows).logsumexp(1, keepdim=True))
    return logits - rows - columns


class _Messages(nn.Module):
    """One round. It starts by adding each person's partner to them, which a short run could not learn."""

    def __init__(self, encoded: int, width: int) -> None:
        super().__init__()
        self.widths = [encoded, width, width]
        self.attention = nn.Linear(encoded, 2 * width, bias=False)
        self.inside, self.across = nn.Linear(3 * encoded, width), nn.Linear(encoded, width, bias=False)
        self.update = nn.Linear(width, encoded, bias=False)
        nn.init.zeros_(self.update.weight)
        self.sharpness, self.gate = nn.Parameter(torch.tensor(SHARPNESS).log()), nn.Parameter(torch.tensor(GATE))

    def alone(self, nodes: Tensor, mask: Tensor) -> Tensor:
        """`nodes` (B, n, P, D), joined with what they hear inside their view and with what they tell the other."""
        _, people, parts, _ = nodes.shape
        tokens, part = nodes.flatten(1, 2), torch.arange(parts, device=nodes.device).repeat(people)
        asking, answering = self.attention(tokens).chunk(2, 2)
        logits = asking @ answering.mT / asking.shape[2] ** 0.5
        logits, same_part = logits.masked_fill(~mask.repeat_interleave(parts, 1)[:, None], -FAR), part[:, None] == part
        within = [(logits.masked_fill(~heard, -FAR).softmax(2) * heard) @ tokens for heard in (same_part, ~same_part)]
        heard = self.inside(torch.cat([tokens, *within], 2)).unflatten(1, (people, parts))
        return torch.cat([each.flatten(2) for each in (nodes, heard, self.across(nodes))], 2)

    def split(self, joined: Tensor) -> list[Tensor]:
        """The three that `alone` has joined, each (B, n, P * width)."""
        return list(joined.split([joined.shape[2] // sum(self.widths) * width for width in self.widths], 2))

    def forward(self, own: Tensor, other: Tensor, margins: Tensor) -> Tensor:
        """(B, n, P, D) from both views `alone`, and by how much (B, n, m) their people's cosines pass the level."""
        (nodes, heard, _), (partners, _, told) = self.split(own), self.split(other)
        weights = F.pad(self.sharpness.exp() * margins, (0, 1)).softmax(2)[..., :-1]  # the last is for nobody
        change = self.update(F.relu(heard.baddbmm(weights, told)).unflatten(2, (-1, self.widths[1])))
        return change.flatten(2).add_(nodes).baddbmm_(self.gate * weights, partners).view_as(change)


class MACGMatcher(nn.Module):
    needs_training = True

    def __init__(self, feature_shape: tuple[int, int], **settings: Any) -> None:
        super().__init__()
        self.settings, (self.parts, encoded) = MACGSettings(**settings), feature_shape
        self.layers = nn.ModuleList(_Messages(encoded, self.settings.width) for _ in range(self.settings.layers))
        self.readout = nn.Linear(self.parts * encoded, 1, bias=False)
        nn.init.zeros_(self.readout.weight)
        self.level = nn.Parameter(torch.tensor(self.settings.level))

    def pair_cost(self, n: int, m: int) -> int:
        return self.readout.in_features * (n + m) + self.parts**2 * (n * n + m * m)

    def graphs(self, query: Views, gallery: Views) -> Graphs:
        first, second = self._nodes(query, gallery)
        people = node_cosines(first, second)
        group = F.cosine_similarity(self._read(first, query.mask), self._read(second, gallery.mask))
        return Graphs(group, people, sinkhorn(SCALE * self._margins(people, query, gallery)))

    def forward(self, query: Views, gallery: Views) -> Tensor:
        first, second = self._nodes(query, gallery)
        return SCALE * F.cosine_similarity(self._read(first, query.mask), self._read(second, gallery.mask))

    def explain_pairs(self, query: Views, gallery: Views) -> Tensor:
        probability = self.graphs(query, gallery).assignment.exp()
        return probability * best_assignment(probability) * (probability > 0.5)

    @property
    def _rounds(self) -> list[_Messages]:
        return cast("list[_Messages]", list(self.layers))

    def _nodes(self, query: Views, gallery: Views) -> tuple[Tensor, Tensor]:
        """(B, n, P, D) and (B, m, P, D) after the last round."""
        first, second = (each_view(side, self._start) for side in (query, gallery))
        for number, layer in enumerate(self._rounds):
            if number:
                first, second = layer.alone(first, query.mask), layer.alone(second, gallery.mask)
            margins = self._margins(node_cosines(layer.split(first)[0], layer.split(second)[0]), query, gallery)
            first, second = layer(first, second, margins), layer(second, first, margins.mT)
        return first, second

    def _start(self, views: Views) -> Tensor:
        return self._rounds[0].alone(views.features * views.features.shape[3] ** 0.5, views.mask)

    def _margins(self, cosines: Tensor, query: Views, gallery: Views) -> Tensor:
        return (cosines - self.level).masked_fill(~(query.mask[:, :, None] & gallery.mask[:, None]), -FAR)

    def _read(self, nodes: Tensor, mask: Tensor) -> Tensor:
        weights = self.readout(people := nodes.flatten(2)).masked_fill(~mask[..., None], -FAR).softmax(1)
        return (weights.mT @ people)[:, 0]
