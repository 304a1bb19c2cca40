"""The losses against naive loops and libraries, and what reaches the matcher and the encoder."""

from dataclasses import replace

import pytest
import torch
import torch.nn.functional as F
from pytorch_metric_learning.losses import CircleLoss
from support import all_scores, random_views

from grouprw import AssignmentMatcher, GroupLoss, RandomWalkMatcher, Step
from grouprw.data.batches import TrainingBatch
from grouprw.models.losses import formulas as losses
from grouprw.models.losses.group import LOGIT_RANGE
from grouprw.models.losses.variation import add_camera_noise, add_feature_noise, scattered


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def test_circle_loss_agrees_with_pytorch_metric_learning():
    points, labels = F.normalize(torch.randn(12, 5)).requires_grad_(), torch.arange(12) // 3
    ours = losses.circle_loss(points @ points.T, *losses.label_pairs(labels), scale=16, margin=0.25)
    assert ours.item() == pytest.approx(CircleLoss(margin=0.25, gamma=16)(points, labels).item(), rel=1e-5)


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


def step_of(matcher):
    """Two groups of two views, of 2, 3, 1 and 2 people."""
    views = random_views([2, 3, 1, 2])
    members = torch.tensor([[0, 1, -1], [2, 3, 4], [5, -1, -1], [6, 7, -1]])
    labels = torch.tensor([0, 1, 0, 1, -1, 2, 2, 3]), members, torch.tensor([0, 0, 1, 1])
    features = views.features.requires_grad_()
    return Step(
        features, features.detach(), TrainingBatch(None, views.layout, *labels, torch.arange(8)), matcher
    ), views


@pytest.mark.parametrize("matcher", [lambda: RandomWalkMatcher((3, 16), width=8), AssignmentMatcher])
def test_a_step_scores_padded_views_as_a_test_scores_them(matcher):
    step, views = step_of(matcher())
    others = ~torch.eye(4, dtype=torch.bool)
    torch.testing.assert_close(
        step.scores[others], all_scores(step.matcher, views, views)[others], atol=1e-4, rtol=1e-4
    )


def test_feature_noise_is_a_blend_of_the_batchs_people_of_the_stated_strength():
    parts = F.normalize(torch.randn(6, 2, 50), dim=-1).requires_grad_()
    torch.manual_seed(1)
    noisy = add_feature_noise(parts, 0.5)
    torch.manual_seed(1)
    for person, shares in enumerate(torch.randn(6, 6)):
        moved = parts[person] + 0.5 * sum(share * other for share, other in zip(shares, parts, strict=True)) / 6**0.5
        torch.testing.assert_close(noisy[person], F.normalize(moved, dim=-1))
    assert not torch.autograd.grad(noisy[0].sum(), parts)[0][1:].any()  # the others lend noise and learn nothing
    torch.testing.assert_close(add_feature_noise(parts, 0), parts)


def test_noise_reaches_the_matchers_losses_alone():
    step, _ = step_of(RandomWalkMatcher((3, 16), width=8))

    def terms(noise):
        torch.manual_seed(0)
        return GroupLoss((3, 16), 4, noise=noise)(step)

    quiet, noisy = terms(0), terms(0.5)
    assert {name for name in quiet if not torch.allclose(quiet[name], noisy[name])} == {"circle", "correspondence"}


def test_feedback_is_the_share_of_the_matchers_gradient_that_reaches_the_encoder():
    step, _ = step_of(RandomWalkMatcher((3, 16), width=8))

    def gradients(feedback):
        torch.manual_seed(0)
        total = sum(GroupLoss((3, 16), 4, feedback=feedback)(step).values())
        return torch.autograd.grad(total, [step.features, step.matcher.affinity_level])

    (full, matcher), (tenth, same), (none, _) = map(gradients, (1, 0.1, 0))
    assert full.abs().max() > 0.01 and not none.any()
    torch.testing.assert_close((tenth, same), (full / 10, matcher))


def test_camera_noise_shifts_the_people_of_a_view_alike():
    parts, sizes, shifted = random_views([2, 3, 3]).features, torch.tensor([2, 3, 3]), 0
    torch.manual_seed(0)
    for _ in range(30):
        shifts = (add_camera_noise(parts, sizes, 0.2) - parts).split(sizes.tolist())
        assert all(torch.allclose(view, view[0], atol=1e-6) for view in shifts)
        shifted += bool(shifts[0].any())
    assert 12 < shifted < 28


PLAIN = {"noise": 0, "camera_noise": 0, "scatter": 0}


def test_the_memory_scores_the_latest_batches_as_one_and_passes_them_no_gradient():
    matcher, loss = RandomWalkMatcher((3, 16)), GroupLoss((3, 16), 4, memory=1, feedback=1, **PLAIN)
    views, groups = random_views([4, 2, 2, 3, 2, 5, 1, 2]), torch.tensor([7, 7, 0, 1, 1, 0, 0, 2])
    features = views.features.requires_grad_()
    for positions in torch.arange(8).split([2, 3, 3]):
        own = views.select(positions)
        present, places = torch.arange(own.sizes.max()) < own.sizes[:, None], torch.arange(len(own.features))
        members = torch.full(present.shape, -1).masked_scatter(present, places)
        batch = TrainingBatch(None, own.layout, places % 4, members, groups[positions], places)
        found = loss(Step(own.features, own.features.detach(), batch, matcher))["circle"]
    latest = views.select(torch.arange(2, 8))
    similarity = (all_scores(matcher, latest, latest) / LOGIT_RANGE).sigmoid()
    expected = losses.circle_loss(similarity, *losses.label_pairs(groups[2:]), scale=16, margin=0.25)
    assert found.item() == pytest.approx(expected.item(), rel=1e-3)
    assert torch.autograd.grad(found, features)[0].flatten(1).any(1).tolist() == (views.owners >= 5).tolist()


def test_contrast_scales_the_similarities_that_the_matcher_trains_on():
    step, _ = step_of(RandomWalkMatcher((3, 16)))
    expected = losses.balanced_logistic_loss(
        step.matcher.person_affinity(1.5 * step.similarity), *losses.label_pairs(step.people)
    )
    found = GroupLoss((3, 16), 4, contrast=1.5, correspondence=1, **PLAIN)(step)["correspondence"]
    torch.testing.assert_close(found, expected)


def test_another_kind_of_matcher_meets_only_the_batch_and_unit_features():
    (step, _), seen = step_of(AssignmentMatcher()), []
    step.matcher.register_forward_pre_hook(lambda _, sides: seen.append(sides[0]))
    loss = GroupLoss((3, 16), 4, memory=2, contrast=1.5)
    loss(step), loss(step)
    assert len(seen[1].mask) == 6
    torch.testing.assert_close(seen[1].features.norm(dim=-1).mean(-1), seen[1].mask.float())


def test_a_share_of_the_steps_is_scattered():
    (step, _), seen = step_of(RandomWalkMatcher((3, 16))), []
    step.matcher.register_forward_pre_hook(lambda _, sides: seen.append(sides[0].layout))
    for number in range(20):
        GroupLoss((3, 16), 4, scatter=0.25)(replace(step, batch=step.batch._replace(number=number)))
    assert [not layout.equal(seen[0]) for layout in seen] == [False, False, False, True] * 5


def test_scattering_keeps_each_boxs_shape_and_leaves_depth_off():
    layout = random_views([200]).layout
    moved = scattered(layout)
    (width, height), (new_width, new_height) = ((each[:, 2:4] - each[:, :2]).T for each in (layout, moved))
    torch.testing.assert_close(new_width / new_height, width / height, rtol=1e-3, atol=1e-4)
    assert moved[:, 0].std() > height.mean() and torch.corrcoef(torch.stack([new_height, moved[:, 4]]))[0, 1] > 0.99
    assert (scattered(F.pad(layout[:, :4], (0, 1), value=1))[:, 4] == 1).all()
