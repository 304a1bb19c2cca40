import cv2
import literal
import numpy as np
import pytest
import torch
from scipy.signal import correlate2d
from support import all_scores, random_views, shuffled_members

from grouprw import MultiGrainMatcher
from grouprw.models.descriptions import Descriptions
from grouprw.models.encoders import histograms
from grouprw.models.matchers.comparison import compare
from grouprw.models.matchers.multigrain import importance, matcher, orders
from grouprw.models.matchers.multigrain.geometry import reference_direction

VARIANTS = [
    {"iterations": 3},
    {"granularity": "finer"},
    {"granularity": "middle"},
    {"importance": False},
    {"threshold": 0},
    {"penalty": 0},
    {"matching": "hypergraph"},
    {"centred": False},
]


def groups(described):
    sizes = described.sizes.tolist()
    both = zip(described.layout.double().split(sizes), described.features.double().split(sizes), strict=True)
    return [literal.Group(layout[:, :4].numpy(), features.numpy()) for layout, features in both]


@pytest.mark.parametrize("variant", VARIANTS, ids=str)
def test_the_batched_matcher_agrees_with_the_literal_equations(variant):
    seed = VARIANTS.index(variant)
    queries, gallery = random_views([1, 2, 3, 4], seed), random_views([3, 4, 2, 1, 3], 10 + seed)
    fast = MultiGrainMatcher(**{"iterations": 2, "geometry": 0.3, "level": 1, "threshold": 0.3, "alpha": 0.7} | variant)
    expected = literal.scores(groups(queries), groups(gallery), fast.settings)
    np.testing.assert_allclose(all_scores(fast, queries, gallery), expected, atol=1e-4)


def test_histograms_agree_with_opencv_and_a_loop():
    crop = cv2.GaussianBlur(np.random.default_rng(0).integers(256, size=(128, 48, 3), dtype=np.uint8), (3, 3), 0)
    describe, rgb = histograms.ColourHistograms(robust=False), crop.astype(np.float32) / 255
    channels = describe.channels(torch.from_numpy(crop)[None])[0].view(31, 128, 48).numpy()
    yiq = rgb @ np.array([[0.299, 0.587, 0.114], [0.5959, -0.2746, -0.3213], [0.2115, -0.5227, 0.3112]]).T
    grey, bank = np.pad(yiq[..., 0], 4, "edge"), histograms.gabor_bank()[:, 0].numpy()
    texture = [
        np.hypot(correlate2d(grey, bank[k], "valid"), correlate2d(grey, bank[16 + k], "valid")) for k in range(16)
    ]
    expected = np.dstack(
        [
            rgb,
            cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV) / [360, 1, 1],
            cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]],
            yiq / [1, 2 * 0.5959, 2 * 0.5227] + [0, 0.5, 0.5],
            cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab) / [100, 255, 255] + [0, 128 / 255, 128 / 255],
            np.sqrt(np.dstack(texture) / histograms.STRONG_TEXTURE),
        ]
    )
    np.testing.assert_allclose(channels, expected.transpose(2, 0, 1), atol=4e-3)
    features = describe(torch.from_numpy(np.stack([crop[::-1]] * 4 + [crop])))[4].view(18, 31, 16)
    for stripe in range(18):
        for channel, values in enumerate(channels[:, np.arange(128) * 18 // 128 == stripe].clip(0, 1)):
            counts = np.histogram(values, 16, (0, 1))[0]
            np.testing.assert_allclose(31 * features[stripe, channel] ** 2, counts / counts.sum(), atol=1e-5)


def test_robust_histograms_agree_with_a_loop_and_ignore_exposure():
    crop = torch.from_numpy(np.random.default_rng(0).integers(20, 100, size=(1, 128, 48, 3), dtype=np.uint8))
    describe, level = histograms.ColourHistograms(robust=True), histograms.levelled(crop)
    assert [float(each) for each in torch.std_mean(level.float())] == pytest.approx([50, 120], abs=0.5)
    features, channels = describe(crop)[0].view(18, 31, 16), describe.channels(level)[0].view(31, 128, 48).numpy()
    columns = np.round(16 * np.exp(-((np.linspace(-1, 1, 48) / 0.5) ** 2) / 2))
    for stripe in range(18):
        for channel, values in enumerate(channels[:, np.arange(128) * 18 // 128 == stripe].clip(0, 1)):
            counts = np.histogram(values, 16, (0, 1), weights=np.broadcast_to(columns, values.shape))[0]
            counts = np.convolve(np.pad(counts, 1, "edge"), [1, 2, 1], "valid")
            np.testing.assert_allclose(31 * features[stripe, channel] ** 2, counts / counts.sum(), atol=1e-5)
    assert torch.allclose(describe(2 * crop + 30), describe(crop), atol=2e-3)
    assert describe(torch.zeros_like(crop)).isfinite().all()


def test_a_gabor_filter_answers_to_its_own_direction_and_not_to_brightness():
    bars = torch.zeros(2, 128, 48, 3, dtype=torch.uint8) + 200
    bars[0, :, torch.arange(48) % 6 < 3] = 150
    texture = histograms.ColourHistograms(robust=False).channels(bars)[:, 15:].mean(2)
    assert texture[0].argmax() == 8 and texture[1].max() < 0.01


def test_the_fitted_line_ignores_an_outlier():
    centres = torch.tensor([[[0, 0], [0.2, 0.1], [0.4, 0.2], [0.6, 0.3], [0.1, 0.8]]])
    assert float(reference_direction(centres)) == pytest.approx(np.arctan(0.5))


def test_scores_ignore_member_order_and_view_order():
    queries, gallery = random_views([1, 3, 5, 2, 3]), random_views([4, 1, 3, 6, 3], 1)
    scores, backwards = all_scores(MultiGrainMatcher(), queries, gallery), torch.arange(5).flip(0)
    moved = (shuffled_members(side).select(backwards) for side in (queries, gallery))
    torch.testing.assert_close(all_scores(MultiGrainMatcher(), *moved).flip(0, 1), scores, atol=1e-4, rtol=1e-4)


def test_distances_and_cosines_need_no_tables(monkeypatch):
    queries, gallery = random_views([3, 2, 4]), random_views([4, 2, 3, 3], 1)
    scores = all_scores(MultiGrainMatcher(), queries, gallery)
    monkeypatch.setattr(importance, "TABULATED", 0)
    monkeypatch.setattr(matcher, "KEPT_COSINES", 0)
    torch.testing.assert_close(all_scores(MultiGrainMatcher(), queries, gallery), scores)


def test_a_crowd_is_matched_on_its_most_compact_triangles(monkeypatch):
    monkeypatch.setattr(orders, "TRIANGLE_ENTRIES", 10 * 40**3)
    crowd = random_views([40], width=64)
    order = torch.randperm(40, generator=torch.Generator().manual_seed(0))
    again = Descriptions(crowd.features[order], crowd.layout[order], crowd.sizes)
    matches = compare(MultiGrainMatcher(), again, crowd, 1).explain(*torch.zeros(2, 1, dtype=torch.long))[0].matches
    assert matches.argmax(1).tolist() == order.tolist() and matches.max(1).min() > 0.5


def test_people_on_one_spot_and_identical_looks_give_finite_scores():
    views = random_views([3, 4, 1])
    views.layout[:], views.features[:] = views.layout[0].clone(), views.features[0].clone()
    assert all_scores(MultiGrainMatcher(), views, views).isfinite().all()


def test_a_shortlist_finds_the_same_group_first():
    gallery = random_views([3, 2, 4, 3, 2, 3, 5, 2], width=64)
    scores = all_scores(MultiGrainMatcher(shortlist=3), gallery.select(torch.tensor([2, 5, 1])), gallery, 3)
    assert scores.argmax(1).tolist() == [2, 5, 1]


def test_someone_who_resembles_everybody_earns_nothing_by_it():
    queries, gallery = random_views([1] * 40, width=64), random_views([1] * 40, 1, width=64)
    common = torch.randn(3, 64, generator=torch.Generator().manual_seed(2)) / 8
    queries.features[:] = torch.nn.functional.normalize(queries.features + 1.5 * common, dim=-1)
    gallery.features[0] = torch.nn.functional.normalize(gallery.features[0] + 3 * common, dim=-1)
    firsts = [
        (all_scores(MultiGrainMatcher(centred=on), queries, gallery).argmax(1) == 0).sum() for on in (False, True)
    ]
    assert firsts[0] == 40 and firsts[1] < 5
