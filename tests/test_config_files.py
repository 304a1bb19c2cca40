"""Config files as people write them."""

from pathlib import Path

import pytest
from support import QUIET, cli, metrics, refusal

from grouprw import InputError
from grouprw.config.files import read_layer
from grouprw.config.layers import resolve


def config(text, encoding="utf-8"):
    Path("mine.yaml").write_text(text, encoding)
    return resolve([read_layer("mine.yaml")])


BOMB = "k0: &k0 [1]\n" + "".join(f"k{i}: &k{i} [{', '.join([f'*k{i - 1}'] * 9)}]\n" for i in range(1, 12))
FAULTS = {
    "data is given twice, in line 1 and in line 3": "data: {trial: 1}\nseed: 1\ndata: {root: x}",
    "data.trial is given twice, in line 2 and in line 3": "data:\n  trial: 1\n  'trial': 2",
    "data.root is given twice, in line 1 and in line 3": "data.root: a\ndata:\n  root: b",
    "limit of 10,000 values": BOMB,
    "alias inside its own anchor": "name: &a [*a]",
    "nested past the limit": "name: " + "[" * 2000 + "]" * 2000,
    "limit for a config": "#" * 300_000,
    "not valid YAML: month must be": "name: !!timestamp 2027-13-40",
    "not valid YAML.*line 2": "name: a\n\tseed: 1",
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(cause):
    with pytest.raises(InputError, match=f"mine.yaml.*{cause}"):
        config(FAULTS[cause])


@pytest.mark.parametrize("name", ["2027-13-40", "2027-01-04", "007", "12:30", "=", "Zoë"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_a_name_stays_as_it_was_written(name, encoding):
    assert config(f"name: {name}\nseed: 010", encoding).model_dump(include={"name", "seed"}) == {
        "name": name,
        "seed": 10,
    }


def test_aliases_and_merges_work():
    found = config(
        "data:\n  augment: {<<: &both {flip: 0.25, erase: 1e-1}, flip: 1}\ntrainer: {max_steps: &n 5_000}\nseed: *n"
    )
    assert (found.data.augment.flip, found.data.augment.erase, found.seed) == (1, 0.1, 5000)


def test_home_is_expanded_in_every_path(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    text = "init_from: ~/a\ndata: {detector: {model: ~/b}}\n"
    text += "model: {depth: {model: ~/c}, encoder: {weights: ~/d, backbone: 'local-dir:~/e'}}"
    assert sum(str(tmp_path) in str(value) for value in config(text).flat().values()) == 5
    Path("clean").symlink_to(dataset)
    config("method: multigrain\nrun_dir: ~/run\ndata: {root: ~/clean}")
    cli("test", "--config=~/mine.yaml", *QUIET)
    assert metrics("run")["queries"] == 10 and not Path("~").exists()
    assert "seed is given twice" in refusal("check", "--trainer.logger", "{seed: 1, seed: 2}")
