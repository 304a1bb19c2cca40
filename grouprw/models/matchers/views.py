"""What a matcher is given: the query's side and the gallery's side of B pairs of views."""

from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor, nn

from grouprw.errors import InputError
from grouprw.models.descriptions import Descriptions

type Measure = Callable[[Tensor, Tensor], Tensor]
"""From two sets of people's features, (..., n, P, D) and (..., m, P, D), to their similarities (..., n, m)."""


class Views:
    """B views, padded to n people."""

    features: Tensor
    """(B, n, P, D), every part of unit length, and zero for padding."""
    layout: Tensor
    """(B, n, 5): x1 y1 x2 y2 in units of the picture's diagonal, then inverse depth."""
    mask: Tensor
    """(B, n) false for padding."""

    def __init__(self, features: Tensor, layout: Tensor, mask: Tensor) -> None:
        self.features, self.layout, self.mask = features, layout, mask


class SelectedViews(Views):
    """The views of `source` at `positions` (B,), with the `people` (B, n) at these places in it, or -1 for padding.

    A person is in many pairs, so their features are copied out only for a matcher that asks for them.
    """

    def __init__(self, source: Descriptions, positions: Tensor, people: Tensor, padded: bool = False) -> None:
        self.source, self.positions, self.people, self.padded = source, positions, people, padded
        self.known: dict[tuple[Views, Measure], Tensor] = {}
        """Similarities to the other side that were cut from a table of all people."""
        self.memory: dict[int, Tensor] | None = None
        """For `each_view`: what a test has computed for the views of `source`, by their positions."""

    @cached_property
    def features(self) -> Tensor:  # type: ignore[override]
        features = _rows(self.source.features, self.people)
        return features * self.mask[..., None, None] if self.padded else features

    @cached_property
    def layout(self) -> Tensor:  # type: ignore[override]
        return self.source.layout[self.people]

    @cached_property
    def mask(self) -> Tensor:  # type: ignore[override]
        return self.people >= 0


def _rows(table: Tensor, people: Tensor) -> Tensor:
    """`table[people]`, several times as fast. Padding gets the first row."""
    return table.index_select(0, people.flatten().clamp(min=0)).unflatten(0, people.shape)


def cosines(query: Tensor, gallery: Tensor) -> Tensor:
    """(..., n, m) the mean cosine of the parts."""
    return (query.flatten(-2) @ gallery.flatten(-2).mT).div_(query.shape[-2])


def measure_of(matcher: nn.Module) -> Measure:
    return getattr(matcher, "person_similarity", cosines)


def similarities(query: Views, gallery: Views, measure: Measure = cosines) -> Tensor:
    """(B, n, m) `measure(query.features, gallery.features)`, without computing what is known already."""
    known = getattr(query, "known", {})
    return (
        known[gallery, measure] if known and (gallery, measure) in known else measure(query.features, gallery.features)
    )


def each_person(views: Views, layer: Callable[[Tensor], Tensor]) -> Tensor:
    """(B, n, ...) `layer(views.features)`, computed once for a person who is in several pairs."""
    if not isinstance(views, SelectedViews):
        return layer(views.features)
    features, people = views.source.features, views.people
    if views.padded:  # a training step must not wait for `unique`
        return _rows(layer(features), people)
    distinct, places = people.unique(return_inverse=True)
    return _rows(layer(features.index_select(0, distinct)), places)


def each_view(views: Views, layer: Callable[[Views], Tensor]) -> Tensor:
    """(B, ...) `layer(views)`, which a test computes once for a view, whatever its pairs. A matcher has one `layer`."""
    if not isinstance(views, SelectedViews) or (memory := views.memory) is None:
        return layer(views)
    positions = views.positions.tolist()
    if new := {position: place for place, position in enumerate(positions) if position not in memory}:
        places = views.positions.new_tensor(list(new.values()))
        found = layer(SelectedViews(views.source, views.positions[places], views.people[places]))
        memory.update(zip(new, found, strict=True))
    return torch.stack([memory[position] for position in positions])


def pair_scores(matcher: nn.Module, query: Views, gallery: Views) -> Tensor:
    """(B,) what the matcher gives, checked."""
    scores = matcher(query, gallery)
    if not isinstance(scores, Tensor) or scores.shape != query.mask.shape[:1]:
        found = f"shape {tuple(scores.shape)}" if isinstance(scores, Tensor) else f"a {type(scores).__name__}"
        raise InputError(
            f"model.matcher: {type(matcher).__name__} returned {found} for {len(query.mask)} pairs of views. A matcher"
            " returns a tensor of shape (B,), with one score for each pair"
        )
    return scores.float()
