"""The formulas behind a link's probability."""

import math
from itertools import combinations, permutations

import numpy as np
import pytest
import torch

from grouprw.search.following import likeness
from grouprw.search.following.likeness import Likeness, steadied
from grouprw.search.following.links import CEILING, CHANGE, LINKED, PRIOR, Link, against_rivals, group_ratio, joined
from grouprw.search.pooling import Pooled
from grouprw.tracking.sightings import Sighting


def test_steadying_is_whitening_by_the_covariance_within_tracks():
    torch.manual_seed(0)
    features, deviations = torch.randn(6, 12), torch.randn(5, 12)
    scatter = deviations.T @ deviations
    inverse = torch.linalg.inv(torch.eye(12) + scatter / (likeness.DAMPING * scatter.trace() / 5))
    found = steadied(features, deviations)
    assert torch.allclose(found @ found.T, features @ inverse @ features.T, atol=1e-4)


def test_the_ratios_of_people_agree_with_a_loop(monkeypatch):
    monkeypatch.setattr(likeness, "ROWS", 4)
    rng, cameras = np.random.default_rng(0), [0] * 5 + [1] * 4
    features, starts = rng.normal(size=(9, 20)), rng.integers(20, size=9)
    sides = [Pooled(dict(enumerate(torch.tensor(x[:, None]).float())), []) for x in (features[:5], features[5:])]
    everyone, spans = torch.arange(9), torch.tensor(np.c_[starts, starts + 7])
    judged = Likeness(sides, everyone, spans, visible := torch.linspace(0.5, 1, 9))
    found, among = judged.log_ratios(everyone), judged.rivalled()

    of = [[j for j in range(9) if cameras[j] == camera] for camera in (0, 1)]
    extra = likeness.OTHER_CAMERAS
    means = [(features[own].sum(0) + extra * features.mean(0)) / (len(own) + extra) for own in of]
    x = np.array([features[i] - means[cameras[i]] for i in range(9)])

    def cosine(i, j):
        return x[i] @ x[j] / np.linalg.norm(x[i]) / np.linalg.norm(x[j])

    def squares(i, camera):
        return [cosine(i, j) ** 2 for j in of[camera] if j != i]

    def spread(i, camera):
        usual = np.mean([each for k in of[cameras[i]] for each in squares(k, camera)])
        return np.mean(squares(i, camera) + [usual] * likeness.OTHER_PEOPLE)

    def seen_with(i):
        return [j for j in of[cameras[i]] if j != i and abs(starts[i] - starts[j]) <= 7]

    def distances(i):
        return [np.square(x[i] - x[j]).sum() for j in seen_with(i)]

    def discounted(i, j):
        rivals = sum(math.exp(found[i, k]) for k in seen_with(j)) * likeness.AGAIN / len(of[cameras[j]])
        return float(found[i, j]) - math.log1p(rivals)

    def apart(i):
        return np.mean([*distances(i), np.mean([each for k in of[cameras[i]] for each in distances(k)])])

    for i, j in permutations(range(9), 2):
        cues = [
            cosine(i, j) / (spread(i, cameras[j]) * spread(j, cameras[i])) ** 0.25,
            math.log(math.sqrt(apart(i) * apart(j)) / np.square(x[i] - x[j]).sum()),
        ]
        expected = np.dot([*cues, 1], likeness.WITHIN if cameras[i] == cameras[j] else likeness.ACROSS)
        expected *= float(visible[i] * visible[j]) if expected > 0 else 1
        assert found[i, j] == pytest.approx(-likeness.CERTAIN if j in seen_with(i) else expected, abs=1e-3)
        assert among[i, j] == pytest.approx(min(discounted(i, j), discounted(j, i)), abs=1e-3)


@pytest.mark.parametrize(("n", "m"), [(2, 2), (2, 4), (4, 3), (4, 4), (2, 5)])
def test_the_ratio_of_groups_agrees_with_counting_the_ways(n, m):
    ratios = np.random.default_rng(n * m).normal(0, 3, (n, m))
    capped = np.minimum(ratios, CEILING * np.tanh(ratios.clip(0) / CEILING))

    def matchings(k):
        return [(rows, columns) for rows in combinations(range(n), k) for columns in permutations(range(m), k)]

    gains = sorted(capped[max(matchings(min(n, m)), key=lambda pairs: capped[pairs].sum())], reverse=True)
    sizes = [k for k in range(2, min(n, m) + 1) if 2 * k / (n + m) >= 2 / 3]
    expected = sum(math.exp(sum(gains[:k]) - CHANGE * (n + m - 2 * k)) / len(matchings(k)) for k in sizes)
    assert math.exp(group_ratio(ratios)[0]) == pytest.approx(expected)


@pytest.mark.parametrize("size", [2, 3, 8, 16])
def test_strangers_are_not_linked_at_any_size_nor_by_one_shared_person(size):
    slope, _, constant = likeness.ACROSS
    drawn, bar = (
        slope * np.random.default_rng(size).normal(size=(200, size, size)) + constant,
        math.log(LINKED / (1 - LINKED)),
    )
    assert np.mean([group_ratio(each)[0] + PRIOR > bar for each in drawn]) <= 0.01
    drawn[:, 0, 0] = likeness.CERTAIN
    assert np.mean([group_ratio(each)[0] + PRIOR > bar for each in drawn]) <= 0.1


def test_a_group_that_resembles_two_is_believed_to_be_neither_unless_they_are_one():
    a, b, c = (Sighting(camera, "name", False, (0, 0), (0, 0), {}, []) for camera in "xyy")
    links = [Link(a, b, 5, []), Link(a, c, 5, [])]
    assert [link.probability for link in against_rivals(links)] == pytest.approx([0.5, 0.5], abs=0.01)
    assert [link.log_odds for link in against_rivals([*links, Link(b, c, 1, [])])][:2] == pytest.approx([5, 5])


def test_a_chain_of_links_never_joins_two_that_clash():
    sets = joined([(1, 2), (3, 4), (2, 3), (4, 5)], lambda *pair: set(pair) == {1, 4})
    assert set(sets.values()) == {frozenset([1, 2]), frozenset([3, 4, 5])}
