"""The formulas of the trained matcher against naive loops and libraries, and its invariants."""

import math
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from support import all_scores, random_views, shuffled_members

from grouprw import RandomWalkMatcher, Views
from grouprw.models.descriptions import Descriptions
from grouprw.models.matchers.comparison import compare
from grouprw.models.matchers.randomwalk.attention import (
    GATE,
    SHARPNESS,
    STEP,
    UNLIKE,
    USUAL_RIVAL,
    CueReadout,
    InterGraphAttention,
    Readout,
    SimilarityAttention,
)
from grouprw.models.matchers.randomwalk.cues import MOST_BONUS, PLACE_CUES, cues_of
from grouprw.models.matchers.randomwalk.graphs import Graphs, candidate_graphs
from grouprw.models.matchers.randomwalk.transport import soft_assignment
from grouprw.models.matchers.randomwalk.unmatched import UnmatchedCost
from grouprw.models.matchers.randomwalk.walk import (
    NEAR,
    RESTART,
    WILLINGNESS,
    WalkSelector,
    random_walk,
    returns_across,
    walk_inside,
)

MATCHERS = [
    {},
    {"selection": "paper", "attention": "features", "rounds": 2, "assignment": False, "saturation": False},
    {"selection": "none", "rounds": 0},
    {"selection": "soft", "walk_steps": 3, "attention": "features", "weigh_parts": True},
    {"assignment": False, "rounds": 2},
    {"selection": "paper", "rounds": 2},
]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def model(**keys):
    """With weights far from their start, where most of the learned parts do nothing."""
    matcher = RandomWalkMatcher((3, 64), **{"width": 8} | keys)
    for parameter in matcher.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    matcher.affinity_level.data.zero_()
    return matcher.eval()


def views(sizes, seed=0):
    return random_views(sizes, seed, width=64)


def test_candidates_are_the_runs_of_neighbours_in_depth():
    graphs = candidate_graphs(torch.tensor([[0.5, 0.9, 0.2, 0.5, 0.0]]), torch.tensor([[True] * 4 + [False]]))
    found = {
        tuple(members.nonzero().flatten().tolist()): (round(float(spread), 3), round(float(clearance), 3))
        for members, real, spread, clearance in zip(*(tensor[0] for tensor in graphs), strict=True)
        if real
    }
    assert int(graphs.real.sum()) == 6
    assert found == {
        (2,): (0, 0.3),
        (0, 3): (0, 0.3),
        (1,): (0, 0.4),
        (0, 2, 3): (0.3, 0.4),
        (0, 1, 3): (0.4, 0.3),
        (0, 1, 2, 3): (0.7, 0),
    }


@pytest.mark.parametrize("steps", [1, 3])
def test_the_walk_is_equations_1_to_3(steps):
    affinity, start = torch.randn(4, 4), torch.rand(4)
    members = torch.tensor(list(product([False, True], repeat=4))[1:])
    for walked, mask in zip(random_walk(affinity[None], start[None], members[None], steps)[0], members, strict=True):
        inside = mask.nonzero().flatten().tolist()
        y = {i: float(start[i]) for i in inside}
        for _ in range(steps if len(inside) > 1 else 0):
            total = {i: sum(math.exp(affinity[i, j]) for j in inside if j != i) for i in inside}
            y = {i: sum(math.exp(affinity[i, j]) / total[i] * y[j] for j in inside if j != i) for i in inside}
        assert walked.tolist() == pytest.approx([y.get(i, 0) for i in range(4)], abs=1e-5)


def test_selection_drops_a_distant_stranger_unless_appearance_overrules():
    layout = torch.tensor([[[0.1 * i, 0.1, 0.1 * i + 0.1, 0.4, z] for i, z in enumerate([0.5, 0.51, 0.49, 0.43])]])
    graphs, parts = Graphs(layout, torch.ones(1, 4, dtype=torch.bool)), torch.randn(1, 4, 3, 8)
    stranger, friend = torch.tensor([[0.9, 0.8, 0.9, 0.0]]), torch.tensor([[0.9, 0.8, 0.9, 1.0]])
    soft = WalkSelector(1, soft=True)
    dropped, kept = soft(graphs, parts, stranger).membership[0], soft(graphs, parts, friend).membership[0]
    assert (dropped[:3] > 0.8).all() and dropped[3] < 0.5 and kept[3] > 0.5


@pytest.mark.parametrize(("start", "kept"), [([0.9, 0.8, 0.1, 1.0], [1, 1, 0, 0]), ([0.3], [1])])
def test_the_papers_selection_keeps_the_best_mean_of_two_people_or_more(start, kept):
    layout = torch.tensor([[[0.1 * i, 0.1, 0.1 * i + 0.1, 0.4, 0.5 - 0.02 * i] for i in range(len(start))]])
    graphs, parts = Graphs(layout, torch.ones(1, len(start), dtype=torch.bool)), torch.ones(1, len(start), 3, 8)
    assert WalkSelector(1, soft=False)(graphs, parts, torch.tensor([start])).membership.tolist() == [kept]


def test_the_walk_across_is_equation_1_there_and_back():
    affinity, graphs = 3 * torch.randn(3, 2), Graphs(views([3]).layout[None], torch.ones(1, 3, dtype=torch.bool))
    there, back = (F.pad(each + WILLINGNESS, (0, 1)).softmax(1)[:, :-1] for each in (affinity, affinity.T))
    query, gallery = returns_across(affinity[None])
    assert torch.allclose(query[0], (there @ back).diag()) and torch.allclose(gallery[0], (back @ there).diag())
    walked = walk_inside(graphs, query)
    for i in range(3):
        steps = {j: query[0, j] + RESTART for j in range(3) if j != i}
        expected = sum(step * graphs.gaps[0, i, j] for j, step in steps.items()) / (sum(steps.values()) + RESTART)
        edges = {j: math.exp(-graphs.gaps[0, i, j, 0] / NEAR[0] - graphs.gaps[0, i, j, 1] / NEAR[1]) for j in steps}
        neighbours = sum(edge * query[0, j] for j, edge in edges.items()) / (sum(edges.values()) + RESTART)
        company = query[0].sum() - query[0, i]
        torch.testing.assert_close([each[0, i] for each in walked], [expected, company, neighbours])


def test_attention_on_similarities_looks_at_the_others_of_both_views():
    layer, similarity = SimilarityAttention(), torch.rand(2, 3) - 0.3
    even, rival = layer.weights.data.normal_()
    updated = layer(similarity[None], torch.ones(1, 2, dtype=torch.bool), torch.ones(1, 3, dtype=torch.bool))[0]
    for i, j in product(range(2), range(3)):
        expected = similarity[i, j].clone()
        for others in ([similarity[i, k] for k in range(3) if k != j], [similarity[1 - i, j]]):
            nearest = math.log(1 + sum(math.exp(SHARPNESS * each) for each in others)) / SHARPNESS
            expected += STEP * (even * sum(others) / (len(others) + 2) + rival * (nearest - USUAL_RIVAL))
        assert torch.allclose(updated[i, j], expected, atol=1e-4)


def test_a_score_stops_growing_with_the_size_of_the_group():
    matcher = RandomWalkMatcher((3, 64)).eval()
    scores = [float(all_scores(matcher, *[views([size])] * 2)) for size in (5, 16, 40)]
    assert max(scores) < 1.1 * min(scores)


def test_no_layout_pays_for_leaving_someone_out_or_outweighs_appearance():
    cost, layout = UnmatchedCost(PLACE_CUES), views([6] * 50).layout.view(50, 6, 5)
    for parameter in cost.parameters():
        parameter.data.normal_(std=3)
    mask, membership = torch.ones(50, 6, dtype=torch.bool), torch.rand(50, 6)
    costs, bonuses = cost(cues_of(Graphs(layout, mask), membership), membership, mask)
    assert costs.min() >= 0 and costs.max() > 10 and 2 < bonuses.abs().max() <= MOST_BONUS


def test_attention_is_equations_4_to_7():
    layer, query, gallery = InterGraphAttention(4), torch.randn(2, 3, 4), torch.randn(5, 3, 4)
    for parameter in layer.parameters():
        parameter.data.normal_()
    updated = layer(query[None], gallery[None], torch.zeros(1, 2), torch.zeros(1, 5), torch.zeros(1, 2, 5))
    for result, own, other in zip(updated, (query, gallery), (gallery, query), strict=True):
        for i, part in product(range(len(own)), range(3)):
            importance = torch.stack([(layer.project(own[i]) * layer.project(h)).sum() for h in other]) / 12**0.5
            message = sum(a * layer.project(h[part]) for a, h in zip(importance.softmax(0), other, strict=True))
            expected = own[i, part] + layer.update(torch.cat([own[i, part], message]))
            assert torch.allclose(result[0, i, part], expected, atol=1e-4)


def test_the_readout_is_equations_8_to_10():
    readout, parts = Readout(4), torch.randn(3, 2, 4)
    for parameter in readout.parameters():
        parameter.data.normal_()
    projected = [readout.project(person) for person in parts]
    weights = torch.stack([person.mean(0) @ readout.gate for person in projected]).softmax(0)
    expected = sum(weight * person for weight, person in zip(weights, projected, strict=True))
    assert torch.allclose(readout(parts[None], torch.zeros(1, 3))[0], expected.flatten(), atol=1e-5)


def test_the_readout_of_cues_pools_the_real_people_by_attention_and_is_bounded():
    readout, cues, best, in_both = CueReadout(4), torch.randn(4, 4), torch.tensor([2.0, -1, -30, 5]), torch.rand(4)
    for parameter in readout.parameters():
        parameter.data.normal_(std=0.5)
    states = []
    for i in range(3):
        affinity = max(float(best[i]), UNLIKE)
        message = [affinity / 3, 2 / (1 + math.exp(-affinity)) - 1, 2 * in_both[i] - 1]
        states.append(readout.update(torch.tensor([*cues[i], *message])))
    weights = torch.cat([GATE * readout.gate(state) for state in states]).softmax(0)
    pooled = readout.pooled(cues[None], best[None], in_both[None], torch.tensor([[True] * 3 + [False]]))
    torch.testing.assert_close(pooled[0], sum(weight * state for weight, state in zip(weights, states, strict=True)))
    assert 2 < readout(*(9 * torch.randn(2, 50, pooled.shape[1]))).abs().max() <= MOST_BONUS


def test_soft_assignment_is_feasible_and_its_gradient_is_its_plan():
    gain = (2 * torch.randn(20, 3, 5)).requires_grad_()
    plan, value = soft_assignment(gain, iterations=200)
    assert plan.sum(1).max() < 1.001 and plan.sum(2).max() < 1.001
    nudge = 0.01 * torch.randn_like(gain)
    change = soft_assignment(gain + nudge, iterations=200)[1] - soft_assignment(gain - nudge, iterations=200)[1]
    assert torch.allclose(change / 2, (plan * nudge).sum((1, 2)), atol=1e-4)
    assert torch.allclose(torch.autograd.grad(value.sum(), gain)[0], plan)
    assert torch.allclose(soft_assignment(gain)[1], value, atol=0.05)


def test_clear_gains_give_the_hungarian_assignment():
    gain = torch.full((1, 3, 4), -20.0)
    gain[0, 0, 2], gain[0, 0, 1], gain[0, 1, 2] = 14, 12, 13
    rows, columns = linear_sum_assignment(-gain[0].clamp(min=0))
    plan, value = soft_assignment(gain, iterations=3000)
    assert (plan[0, rows[:2], columns[:2]] > 0.9).all() and plan[0, 2].max() < 1e-3
    assert float(value) == pytest.approx(12 + 13 - 2, abs=0.2)


@pytest.mark.parametrize("keys", MATCHERS)
def test_scores_ignore_member_order_view_order_company_and_direction(keys):
    matcher, queries, gallery = model(**keys), views([1, 3, 40, 2, 3]), views([4, 1, 3, 40, 3], 1)
    queries.layout[1:3, 4] = 0.5  # two people at one depth
    scores, close = all_scores(matcher, queries, gallery), {"atol": 2e-3, "rtol": 1e-4}
    assert scores.isfinite().all() and scores.std() > 0.01
    torch.testing.assert_close(
        all_scores(matcher, shuffled_members(queries), shuffled_members(gallery)), scores, **close
    )
    some, others = torch.tensor([4, 0]), torch.tensor([3, 2, 0])
    torch.testing.assert_close(
        all_scores(matcher, queries.select(some), gallery.select(others)), scores[some][:, others], **close
    )
    torch.testing.assert_close(all_scores(matcher, gallery, queries).T, scores, **close)


@pytest.mark.parametrize("keys", MATCHERS)
def test_padding_changes_nothing(keys):
    matcher, queries, gallery = model(**keys), views([2]), views([3], 1)

    def padded(described):
        index = torch.arange(5).clamp(max=len(described.features) - 1)[None]
        return Views(
            described.features[index], described.layout[index], torch.arange(5)[None] < len(described.features)
        )

    score = matcher(padded(queries), padded(gallery))
    torch.testing.assert_close(score, all_scores(matcher, queries, gallery)[0], atol=1e-4, rtol=1e-4)


def test_the_shortlist_keeps_full_scores_and_explains_a_true_pair():
    matcher, gallery = model(), views([3, 2, 4, 3, 2])
    queries = Descriptions(gallery.features[[7, 5, 0]], gallery.layout[[7, 5, 0]], torch.tensor([3]))
    short = all_scores(matcher, queries, gallery, shortlist=2)[0]
    best = short.topk(2).indices
    assert best[0] == 2 and torch.allclose(short[best], all_scores(matcher, queries, gallery)[0, best])
    as_it_starts = compare(RandomWalkMatcher((3, 64)).eval(), queries, gallery, 2)
    matches = as_it_starts.explain(torch.tensor([0]), torch.tensor([2]))[0].matches
    assert matches[0, 2] > 0.9 and matches[1, 0] > 0.9
