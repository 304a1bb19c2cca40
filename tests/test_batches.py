from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch

from grouprw import GroupDataModule
from grouprw.data import batches as module
from grouprw.data import crops
from grouprw.data.augment import augment
from grouprw.data.members import Member
from grouprw.data.settings import AugmentSettings
from grouprw.data.view import View
from grouprw.perception.needs import Needs
from grouprw.perception.settings import DepthSettings

OFF = dict.fromkeys(AugmentSettings.model_fields, 0)


def batches(dataset, **keys):
    data = GroupDataModule(dataset, groups_per_batch=5, views_per_group=3, val_share=0, **keys)
    data.needs = Needs((64, 32), DepthSettings(source="none"))
    return data.training_batches()


def test_every_batch_is_p_by_k_and_an_epoch_shows_every_group(dataset):
    source = batches(dataset)
    for epoch in range(3):
        counts = [Counter(source[3 * epoch + step].groups.tolist()) for step in range(3)]
        assert all(list(count.values()) == [3] * 5 for count in counts)
        assert set().union(*counts) == set(range(12))


def test_processes_split_one_global_batch(dataset, monkeypatch):
    whole = batches(dataset)[7]
    monkeypatch.setattr(module, "world_size", lambda: 3)
    for rank in range(3):
        monkeypatch.setattr(module, "rank", lambda rank=rank: rank)
        share = batches(dataset)[7]
        assert torch.equal(share.crops, whole.crops[rank::3])
        assert all(map(torch.equal, share[1:-1], whole[1:-1], strict=True))


@pytest.mark.parametrize("inverse_depth", [(0.5, 0.6, 0.4), (0.5, 0.5, 0.5), ()])
def test_only_what_a_nearer_box_covers_is_faded(inverse_depth):
    boxes = (0, 0, 20, 40), (12, 8, 32, 48), (28, 0, 48, 40)
    view = View(Path(), tuple(Member(box, "", "") for box in boxes), inverse_depth=inverse_depth)
    pixels = np.full((50, 50, 3), 200, np.uint8)
    pixels[20:] = 60
    found, expected = (np.array(crops.cut(pixels, view, (20, 10), veil), int) for veil in (0.5, 0))
    if len(set(inverse_depth)) > 1:
        for covered in (expected[0, 4:, 6:], expected[2, 4:, :2]):
            covered[:] = (covered + crops.GREY) / 2
    assert np.array_equal(found, expected)


def test_members_leave_and_join(dataset):
    def people(**chances):
        source = batches(dataset, augment=OFF | chances)
        return sum(len(source[step].people) for step in range(6))

    assert people(leave=1) < people() - 30 and people() + 30 < people(join=1)


def test_scattering_moves_people_apart(dataset):
    plain, scattered = (batches(dataset, augment=OFF | {"scatter": chance})[0] for chance in (0, 1))
    assert scattered.layout[:, 0].std() > 3 * plain.layout[:, 0].std() and scattered.layout[:, 4].max() <= 1
    assert torch.equal(scattered.groups, plain.groups) and len(scattered.crops) == len(scattered.layout)


@pytest.mark.parametrize("change", [None, "flip", "shift", "colour", "cast", "occlude", "erase"])
def test_each_augmentation_acts_alone_and_none_is_a_plain_resize(change):
    rng = np.random.default_rng(0)
    crop, other = rng.integers(256, size=(2, 16, 8, 3), dtype=np.uint8)
    pixels = augment(crop, other, (64, 32), AugmentSettings(**OFF | ({change: 1} if change else {})), rng)
    difference = np.abs(pixels.astype(int) - crops.stretch(crop, (64, 32)))
    assert difference.max() <= 1 if change is None else difference.mean() > 2
