"""The crop cache, and the record of checked pictures: nothing is read twice, and nothing is stale."""

import errno
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from support import rows_of, write_rows

from grouprw import GroupDataModule, InputError
from grouprw.data import checked, crop_cache, decoding, pictures
from grouprw.data import dataset as dataset_module
from grouprw.data.crops import cut, layout_of
from grouprw.perception.needs import Needs, prepare
from grouprw.perception.settings import DepthSettings
from grouprw.storage import digest, list_digest

NEEDS = Needs((64, 32), DepthSettings(source="geometry"), veil=1)


@pytest.fixture
def root(dataset, monkeypatch):
    monkeypatch.setenv("GROUPRW_CACHE", "cache")
    monkeypatch.setattr(checked, "SETTLED", 0)
    monkeypatch.setattr(crop_cache, "SEGMENT", 20)
    return Path(shutil.copytree(dataset, "copy")).absolute()


@pytest.fixture
def opened(monkeypatch):
    names, read = [], pictures.read_bytes
    monkeypatch.setattr(pictures, "read_bytes", lambda path: names.append(path) or read(path))
    monkeypatch.setattr(decoding, "read_bytes", pictures.read_bytes)
    return names


def start(root, needs=NEEDS, **keys):
    data = GroupDataModule(root, val_share=0, **keys)
    data.needs = needs
    return data.dataset.train, data.training_batches().crops


def assert_fresh(views, crops, needs=NEEDS):
    views = prepare(views, needs, torch.device("cpu"))
    expected = [crop for view in views for crop in cut(pictures.pixels_of(view), view, needs.crop_size, needs.veil)]
    assert len(crops) == len(expected) and all(np.array_equal(crops[i], crop) for i, crop in enumerate(expected))
    assert np.array_equal(crops.layout, np.concatenate([layout_of(view) for view in views]))


def test_a_second_start_opens_no_picture_and_maps_the_same_crops(root, opened):
    start(root)
    assert len(opened) == 68 + 48
    opened.clear()
    views, crops = start(root)
    assert not opened and not crops[0].flags.writeable and len(pickle.dumps(crops)) < 20_000
    assert_fresh(views, pickle.loads(pickle.dumps(crops)))


def test_a_second_start_gives_the_views_of_the_first_without_reading_the_table(root, monkeypatch):
    def everything():
        dataset = GroupDataModule(root).dataset
        return dataset.fingerprint, [
            (vars(view) | {"key": view.key}) for view in dataset.train + dataset.val + dataset.test
        ]

    first = everything()
    monkeypatch.setattr(dataset_module, "read_labels", pytest.fail)
    assert everything() == first


def test_a_large_cache_gives_its_pages_back(root, monkeypatch):
    def resident():
        return sum(
            each.rss for each in psutil.Process().memory_maps() if each.path.startswith(str(Path.cwd() / "cache"))
        )

    monkeypatch.setattr(crop_cache, "RESIDENT", 0)
    views, crops = start(root)
    assert_fresh(views, crops)
    assert resident() > 500_000
    crops.release()
    assert resident() == 0
    assert_fresh(views, crops)


def test_only_what_changed_is_read_again(root, opened):
    first, second, third = start(root)[0][:3]
    times = first.image.stat()
    content = first.image.read_bytes()
    first.image.write_bytes(content[:5000] + bytes([content[5000] ^ 1]) + content[5001:])
    os.utime(first.image, ns=(times.st_atime_ns, times.st_mtime_ns))  # the same size and date, as a careful copy leaves
    second.image.touch()
    write_rows(root, [row | {"y1": 1} if row["image"] == str(third.image) else row for row in rows_of(root)])
    opened.clear()
    views, crops = start(root)
    assert sorted(opened) == sorted([first.image, first.image, second.image, third.image])
    assert_fresh(views, crops)
    second.image.write_bytes(b"")
    with pytest.raises(InputError, match=f"row .*{second.image.name} is not a picture"):
        start(root)


def test_a_file_that_could_change_under_its_time_stamp_is_checked_again(root, opened, monkeypatch):
    monkeypatch.setattr(checked, "SETTLED", 10**12)
    assert GroupDataModule(root).dataset.fingerprint == GroupDataModule(root).dataset.fingerprint
    assert len(opened) == 2 * 68


def test_other_sizes_masks_depths_and_splits_get_their_own_crops(root):
    start(root)
    for needs in (
        Needs((32, 16), NEEDS.depth, 1),
        Needs((64, 32), NEEDS.depth, 0.5),
        Needs((64, 32), DepthSettings(source="none"), 1),
    ):
        assert_fresh(*start(root, needs), needs)
    assert_fresh(*start(root, protocol="halves"))


@pytest.mark.parametrize("pattern", ["*.pixels", "*.npz", "*.jsonl"])
@pytest.mark.parametrize("kept", [0, 100, None])
def test_a_damaged_cache_is_made_again(pattern, kept, root):
    start(root)
    path = next(Path("cache").rglob(pattern))
    path.unlink() if kept is None else path.write_bytes(path.read_bytes()[:kept])
    assert_fresh(*start(root))


@pytest.mark.parametrize("lines", [1, 30])
def test_a_record_that_ends_early_loses_no_view(lines, root):
    whole = GroupDataModule(root).dataset
    path = next(Path("cache").rglob("*.jsonl"))
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:lines]))
    again = GroupDataModule(root).dataset
    assert (again.fingerprint, len(again.train), len(again.test)) == (whole.fingerprint, len(whole.train), 20)


@pytest.mark.parametrize("count", [0, 1, 1000, 2001])
def test_a_long_list_has_the_digest_of_a_short_one(count):
    items = [("é", [[number / 3]], {"b": 1, "a": None}) for number in range(count)]
    assert list_digest(iter(items)) == digest(items)


def test_a_full_disk_names_the_cache_and_keeps_what_was_cut(root, opened, monkeypatch):
    assert len(GroupDataModule(root).dataset.train) == 48
    synced = []

    def filling(_):
        synced.append(1)
        if len(synced) == 3:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", filling)
    with pytest.raises(InputError, match=r"No space left.*GROUPRW_CACHE"):
        start(root)
    opened.clear()
    start(root)
    assert len(opened) == 48 - 20
