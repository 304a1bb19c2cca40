"""The formulas of the trained method against naive loops and libraries, and its invariants."""

import math
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from pytorch_metric_learning.losses import CircleLoss
from scipy.optimize import linear_sum_assignment
from support import all_scores, random_views, shuffled_members

from grouprw.data.batches import TrainingBatch
from grouprw.errors import InputError
from grouprw.randomwalk import losses
from grouprw.randomwalk.assignment import soft_assignment
from grouprw.randomwalk.attention import InterGraphAttention, Readout
from grouprw.randomwalk.encoder import PersonEncoder
from grouprw.randomwalk.graphs import Graphs, candidate_graphs
from grouprw.randomwalk.matcher import MOST_BONUS, Price
from grouprw.randomwalk.module import RandomWalk
from grouprw.randomwalk.neck import MOMENTUM, Neck
from grouprw.randomwalk.objective import group_losses, person_losses
from grouprw.randomwalk.settings import EncoderSettings, RandomWalkSettings
from grouprw.randomwalk.walk import WalkSelector, random_walk
from grouprw.retrieval.contract import Descriptions

MATCHERS = [{}, {"selection": "paper", "assignment": False}, {"selection": "none", "rounds": 0}, {"walk_steps": 3}]


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def model(**matcher):
    """With weights far from their start, where most of the learned parts do nothing."""
    encoder = {"backbone": "test_vit", "size": (64, 32), "parts": 2}
    method = RandomWalk(RandomWalkSettings(encoder=encoder, matcher={"width": 8} | matcher), pretrained=False)
    for parameter in method.matcher.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    method.matcher.affinity_level.data.zero_()
    return method.eval()


def views(sizes, seed=0):
    return random_views(sizes, seed, width=64)


@pytest.mark.parametrize("whitening", [0, 0.5])
def test_the_neck_gives_mahalanobis_cosines_under_its_running_covariance(whitening):
    neck, mixing, covariance = Neck(2, 6, whitening), torch.randn(6, 6), torch.zeros(6, 6)
    for _ in range(30):
        rows = neck(torch.randn(8, 2, 6) @ mixing)[0].flatten(0, 1)
        covariance = (1 - MOMENTUM) * covariance + MOMENTUM * 6 * sum(row.outer(row) for row in rows) / len(rows)
    parts = torch.randn(3, 2, 6) @ mixing
    standard, whitened = (each.flatten(0, 1) for each in neck.eval()(parts))
    products = standard @ (torch.eye(6) + whitening * covariance).inverse() @ standard.T
    assert torch.allclose(whitened @ whitened.T, products / products.diag().outer(products.diag()).sqrt(), atol=1e-5)
    assert torch.allclose(neck(parts[:1])[1][0], whitened[:2], atol=1e-6)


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
    graphs = Graphs(torch.randn(1, 4, 3, 8), layout, torch.ones(1, 4, dtype=torch.bool))
    stranger, friend = torch.tensor([[0.9, 0.8, 0.9, 0.0]]), torch.tensor([[0.9, 0.8, 0.9, 1.0]])
    soft = WalkSelector(1, soft=True)
    dropped, kept = soft(graphs, stranger).membership[0], soft(graphs, friend).membership[0]
    assert (dropped[:3] > 0.8).all() and dropped[3] < 0.5 and kept[3] > 0.5
    assert WalkSelector(1, soft=False)(graphs, friend).membership.tolist() == [[0, 0, 0, 1]]


def test_no_layout_pays_for_leaving_someone_out_or_outweighs_appearance():
    price, layout = Price(), views([6] * 50).layout.view(50, 6, 5)
    for parameter in price.parameters():
        parameter.data.normal_(std=3)
    prices, bonuses = price(Graphs(None, layout, torch.ones(50, 6, dtype=torch.bool)), torch.rand(50, 6))
    assert prices.min() >= 0 and prices.max() > 10 and 2 < bonuses.abs().max() <= MOST_BONUS


def test_attention_is_equations_4_to_7():
    layer, ours, theirs = InterGraphAttention(4), torch.randn(2, 3, 4), torch.randn(5, 3, 4)
    for parameter in layer.parameters():
        parameter.data.normal_()
    updated = layer(ours[None], theirs[None], torch.zeros(1, 2), torch.zeros(1, 5), torch.zeros(1, 2, 5))
    for result, own, other in zip(updated, (ours, theirs), (theirs, ours), strict=True):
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


def test_circle_loss_agrees_with_pytorch_metric_learning():
    points, labels = F.normalize(torch.randn(12, 5)).requires_grad_(), torch.arange(12) // 3
    ours = losses.circle_loss(points @ points.T, *losses.label_pairs(labels), scale=16, margin=0.25)
    assert ours.item() == pytest.approx(CircleLoss(m=0.25, gamma=16)(points, labels).item(), rel=1e-5)


def test_person_losses_agree_with_loops_and_skip_the_unlabelled():
    parts, labels = F.normalize(torch.randn(7, 2, 4), dim=-1), torch.tensor([0, 0, 1, 1, 2, -1, -1])
    similarity, prototypes, pairs = parts[:, 0] @ parts[:, 0].T, torch.randn(2, 3, 4), losses.label_pairs(labels)
    hardest = [
        max(similarity[i, j] for j in range(5) if labels[j] != labels[i]) - similarity[i, i ^ 1] for i in range(4)
    ]
    assert torch.allclose(losses.triplet_loss(similarity, *pairs), F.softplus(8 * torch.stack(hardest)).mean())
    each = [
        F.cross_entropy(16 * parts[:5, p] @ F.normalize(prototypes[p]).T, labels[:5], label_smoothing=0.1)
        for p in (0, 1)
    ]
    assert torch.allclose(losses.identity_loss(parts, prototypes, labels), sum(each) / 2)
    halves = [-similarity[pairs[0]].sigmoid().log().mean(), -(1 - similarity[pairs[1]].sigmoid()).log().mean()]
    assert torch.allclose(losses.balanced_logistic_loss(similarity, *pairs), sum(halves) / 2)


@pytest.mark.parametrize("matcher", MATCHERS)
def test_scores_ignore_member_order_view_order_company_and_direction(matcher):
    method, queries, gallery = model(**matcher), views([1, 3, 40, 2, 3]), views([4, 1, 3, 40, 3], 1)
    queries.layout[1:3, 4] = 0.5  # two people at one depth
    scores, close = all_scores(method, queries, gallery), {"atol": 2e-3, "rtol": 1e-4}
    assert scores.isfinite().all() and scores.std() > 0.01
    torch.testing.assert_close(
        all_scores(method, shuffled_members(queries), shuffled_members(gallery)), scores, **close
    )
    some, others = torch.tensor([4, 0]), torch.tensor([3, 2, 0])
    torch.testing.assert_close(
        all_scores(method, queries.select(some), gallery.select(others)), scores[some][:, others], **close
    )
    torch.testing.assert_close(all_scores(method, gallery, queries).T, scores, **close)


@pytest.mark.parametrize("matcher", MATCHERS)
def test_padding_changes_nothing(matcher):
    method, queries, gallery = model(**matcher), views([2]), views([3], 1)

    def padded(described):
        index = torch.arange(5).clamp(max=len(described.features) - 1)[None]
        present = torch.arange(5)[None] < len(described.features)
        return described.features[index], Graphs(
            method.matcher.embed(described.features)[index], described.layout[index], present
        )

    (ours, our_graphs), (theirs, their_graphs) = padded(queries), padded(gallery)
    score = method.matcher(our_graphs, their_graphs, method.matcher.similarity(ours, theirs)).score
    torch.testing.assert_close(score, all_scores(method, queries, gallery)[0], atol=1e-4, rtol=1e-4)


def test_the_shortlist_keeps_full_scores_and_explains_a_true_pair():
    method, gallery = model(shortlist=2), views([3, 2, 4, 3, 2])
    queries = Descriptions(gallery.features[[7, 5, 0]], gallery.layout[[7, 5, 0]], torch.tensor([3]))
    short = all_scores(method, queries, gallery)[0]
    method.settings = method.settings.model_copy(
        update={"matcher": method.settings.matcher.model_copy(update={"shortlist": 9})}
    )
    best = short.topk(2).indices
    assert best[0] == 2 and torch.allclose(short[best], all_scores(method, queries, gallery)[0, best])
    matches = method.compare(queries, gallery).explain(torch.tensor([0]), torch.tensor([2]))[0].matches
    assert matches[0, 2] > 0.9 and matches[1, 0] > 0.9


@pytest.mark.parametrize("matcher", MATCHERS)
def test_a_step_reads_nothing_back_from_the_device(matcher):
    """Meta tensors have no values, so any read-back or data-dependent shape raises."""
    method = model(**matcher).train()
    method.start_training(identities=3, steps=1, seed=0)
    method.to("meta")
    with torch.device("meta"):
        numbers = (torch.zeros(shape, dtype=torch.long) for shape in (9, (4, 3), 4))
        batch = TrainingBatch(torch.zeros(9, 64, 32, 3, dtype=torch.uint8), torch.zeros(9, 5), *numbers)
    parts, whitened = method.neck(method.encoder(batch.crops, batch.layout[:, 4]))
    found = group_losses(whitened, method.matcher, batch, method.settings.loss)[0]
    sum((found | person_losses(parts, method.classifier, batch, method.settings.loss)).values()).backward()
    assert [name for name, p in method.named_parameters() if p.requires_grad and p.grad is None] == []


BACKBONES = ["vit_tiny_patch16_224", "resnet50", "densenet161", "tf_efficientnet_b7", "swin_tiny_patch4_window7_224"]


@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_gives_parts_and_starts_with_a_quiet_depth_token(backbone):
    encoder = PersonEncoder(EncoderSettings(backbone=backbone, parts=6, drop_path=0), pretrained=False).train()
    crop = torch.randint(256, (1, 256, 128, 3), dtype=torch.uint8)
    near, far = encoder(crop.expand(2, -1, -1, -1), torch.tensor([0.9, 0.1]))
    assert near.shape == (7, encoder.width) and 0 < (near - far).abs().max() < 0.1
    near.sum().backward()
    assert [name for name, p in encoder.named_parameters() if p.requires_grad and p.grad is None] == []


def test_a_size_that_the_patches_do_not_fill_is_refused():
    with pytest.raises(InputError, match="multiples of 14"):
        PersonEncoder(EncoderSettings(backbone="vit_small_patch14_dinov2"), pretrained=False)
