"""The rival methods: their formulas against naive loops, their invariants, and their configs."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import torch
import torch.nn.functional as F
from support import QUIET, TINY, cli, logged, metrics, random_views, refusal, shuffled_members

from grouprw import (
    CovarianceMatcher,
    CRRROBROMatcher,
    Descriptions,
    MACGMatcher,
    Member,
    MirrorMatcher,
    RegionCovariance,
    UMSOTMatcher,
    View,
    VisualWords,
)
from grouprw.data.batches import padded_members
from grouprw.data.crops import GREY, cut
from grouprw.models.matchers.assignment import SCALE
from grouprw.models.matchers.comparison import compare
from grouprw.models.matchers.rivals.macg import sinkhorn
from grouprw.models.matchers.views import SelectedViews


def crops(count, seed=0):
    coarse = torch.rand(count, 3, 6, 6, generator=torch.Generator().manual_seed(seed))
    return (255 * F.interpolate(coarse, (24, 32), mode="bilinear")).byte().permute(0, 2, 3, 1)


def whole_views(features):
    return Descriptions(F.normalize(features, dim=-1), torch.ones(len(features), 5), torch.ones(len(features)).long())


def all_scores(matcher, queries, gallery):
    return compare(matcher, queries, gallery, len(gallery)).scores(torch.arange(len(queries)))


def test_the_covariance_is_numpys_without_the_masked_pixels():
    (pixels := crops(1))[:, :, :10] = GREY
    colours = pixels[0].numpy() / 255
    cues = np.dstack([*np.indices((24, 32)) / [[[24]], [[32]]], colours, *np.abs(np.gradient(colours, axis=(0, 1)))])
    found = RegionCovariance(levelled=False)(pixels)[0, 0, 1:].view(11, 11)
    assert found.numpy() == pytest.approx(np.cov(cues[:, 11:].reshape(-1, 11).T, bias=True), abs=1e-6)


def test_the_covariance_distance_is_that_of_the_generalised_eigenvalues():
    features, matcher = RegionCovariance()(crops(4)), CovarianceMatcher(RegionCovariance.feature_shape)
    matrices = features[:, 0, 1:].view(4, 11, 11).double().numpy() + matcher.settings.ridge * np.eye(11)
    expected = [-np.linalg.norm(np.log(scipy.linalg.eigvalsh(a, b))) for a, b in product(matrices, repeat=2)]
    assert all_scores(matcher, *[whole_views(features)] * 2).flatten().tolist() == pytest.approx(expected, abs=1e-3)


def test_crrro_bro_is_the_naive_loop():
    encoder = VisualWords(hues=2, greys=1)
    counts, matcher = encoder(crops(2)), CRRROBROMatcher(encoder.feature_shape, best=3)
    assert (counts[:, :3].sum((1, 2)) == 24 * 32).all() and (counts[:, 3:].sum(2) == 12).all()
    rarity = matcher.settings.rarity

    def share(table):
        return table / table.sum()

    def ratios(first, second):
        return [a / (a + b + rarity) for a in share(first) for b in share(second)]

    def described(regions):
        rings = list(map(share, regions[:3]))
        around = [ratios(ring, ring) for ring in rings] + [ratios(sum(rings[:n]), sum(rings[n:])) for n in (1, 2)]
        blocks = []
        for own in regions[3:].reshape(16, 4, -1):
            whole = share(own.sum(0))
            blocks.append([*ratios(whole, whole), *np.ravel([x / (x + whole + rarity) for x in map(share, own)])])
        return np.array(around), np.array(blocks)

    (rings, blocks), (other_rings, other_blocks) = map(described, counts.numpy())
    apart = np.abs(blocks[:, None] - other_blocks).mean(2)
    closest = max(np.sort(apart.min(side))[:3].mean() for side in (0, 1))
    expected = np.abs(rings - other_rings).mean() + matcher.settings.blocks * closest
    assert -all_scores(matcher, *[whole_views(counts)] * 2)[0, 1] == pytest.approx(float(expected), abs=1e-5)


def test_mirror_learns_to_ignore_what_varies_within_a_group():
    generator, groups = torch.Generator().manual_seed(0), torch.arange(80).repeat_interleave(2)
    looks = torch.randn(80, 1, 6, generator=generator)[groups]
    features = torch.cat([looks, 2 * torch.randn(160, 1, 3, generator=generator), torch.full((160, 1, 1), 30)], 2)
    (matcher := MirrorMatcher(dimensions=6)).fit_training_set(whole_views(features[:120]), None, groups[:120])
    queries, gallery = whole_views(features[120::2]), whole_views(features[121::2])
    learnt, plain = all_scores(matcher, queries, gallery), queries.features[:, 0] @ gallery.features[:, 0].T
    assert (learnt.argmax(1) == torch.arange(20)).sum() >= 18 > 12 > (plain.argmax(1) == torch.arange(20)).sum()


def test_the_foreground_is_the_ellipse_in_each_box():
    view = View(Path(), (Member((0, 0, 20, 40)), Member((40, 0, 60, 40))))
    plain, masked = view.as_one(), view.as_one(foreground=True)
    (crop,) = cut(np.tile(np.arange(60, dtype=np.uint8)[:, None], (40, 1, 3)), masked, (40, 60), 0)
    assert plain.key != masked.key and (crop[:, 22:38] == GREY).all()
    assert (crop != GREY).mean() == pytest.approx(np.pi / 4 * 2 / 3, abs=0.04)


def test_sinkhorn_leaves_whoever_has_no_partner_unmatched():
    table = sinkhorn(torch.tensor([[[8.0, 2, -8], [7, 6, -8], [-8, -8, -8]]])).exp()[0]
    assert table.round().tolist() == [[1, 0, 0], [0, 1, 0], [0, 0, 0]] and (table.sum(0) <= 1).all()


def test_macg_starts_as_the_cosine_of_people_with_their_partners_added():
    views, matcher = random_views([2, 3], 0), MACGMatcher((3, 16), level=0.05).eval()
    first, second = F.normalize(views.features.flatten(1)).split([2, 3])

    def readout(own, others):
        odds = (20 * (own @ others.T - 0.05)).exp()
        return (own + odds / (1 + odds.sum(1, keepdim=True)) @ others).mean(0)

    expected = F.cosine_similarity(readout(first, second), readout(second, first), dim=0)
    assert float(all_scores(matcher, views, views)[0, 1]) / SCALE == pytest.approx(float(expected), abs=1e-5)


@pytest.mark.parametrize("kind", [MACGMatcher, UMSOTMatcher])
@pytest.mark.parametrize("seed", range(3))
def test_a_learned_rival_minds_neither_order_nor_padding_nor_sides(kind, seed):
    torch.manual_seed(seed)
    matcher, views = kind((3, 16), layers=1 + seed).eval(), random_views([1, 2, 5, 3], seed)
    for parameter in matcher.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    scores, members = all_scores(matcher, views, views), padded_members(views.sizes)
    assert torch.allclose(scores, all_scores(matcher, shuffled_members(views), views).T, atol=1e-3)
    sides = (SelectedViews(views, side, members[side], padded=True) for side in torch.ones(4, 4).nonzero().T)
    assert torch.allclose(matcher(*sides), scores.flatten(), atol=1e-3)


@pytest.mark.parametrize("name", ["macg", "umsot"])
def test_an_overlay_learns_and_its_checkpoint_is_tested_again(name, dataset):
    more = "--trainer.max_steps", 40, "--run_dir", "run"
    cli("train", *TINY, "--config", f"{name}.yaml", "--data.root", dataset, *more)
    cli("test", "--ckpt", "run/last.ckpt", "--run_dir", "again", *QUIET)
    assert metrics("run")["mAP"] == metrics("again")["mAP"] and metrics("run")["name"] == name
    losses = list(logged("run", {"macg": "loss/views", "umsot": "loss/group_identity"}[name]).values())
    assert sum(losses[-5:]) < 0.9 * sum(losses[:5])
    assert max(logged("run", "lr/matcher").values()) == pytest.approx({"macg": 1e-5, "umsot": 2e-5}[name], rel=0.1)
    other = {"macg": "UMSOTLoss", "umsot": "MACGLoss"}[name]
    assert "trains only" in refusal("train", *TINY, "--data.root", dataset, "--model.loss", f"grouprw.{other}")


@pytest.mark.parametrize("name", ["macg", "umsot"])
def test_an_overlay_trains_in_mixed_precision(name, dataset):
    more = "--trainer.max_steps", 2, "--trainer.precision", "bf16-mixed", "--model.matcher.layers", 2
    cli("train", *TINY, "--config", f"{name}.yaml", "--data.root", dataset, "--run_dir", "run", *more)
    assert np.isfinite(logged("run", "loss/total")[2]) and metrics("run")["step"] == 2


@pytest.mark.parametrize("name", ["covariance", "crrro_bro", "mirror"])
def test_a_baseline_is_tested_with_and_without_the_background(name, dataset):
    for only in ("false", "true"):
        keys = "--model.matcher.foreground", only, "--run_dir", only
        cli("test", "--config", f"{name}.yaml", "--data.root", dataset, *keys, *QUIET)
    assert metrics("false")["f_score"] is None
    assert not np.allclose(*(np.load(f"{only}/scores.npz")["scores"] for only in ("false", "true")))
