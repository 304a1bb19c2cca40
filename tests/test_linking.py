"""Training without person labels."""

from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import REMEMBERING, TINY, cli, in_two_processes, logged, rows_of, weights, write_rows

from grouprw.runs.callbacks.checkpoints import Checkpoints
from grouprw.training import pseudo_labels
from grouprw.training.linking import link_people, renumbered


def same(labels):
    return (labels[:, None] == labels) & (labels >= 0)


@pytest.mark.parametrize("pool", [30, 120])
def test_people_are_linked_within_and_across_groups(pool):
    """With a pool of 120, nobody walks in two groups."""
    rng = np.random.default_rng(0)
    members = (
        np.arange(120).reshape(40, 3) if pool == 120 else np.array([rng.choice(pool, 3, False) for _ in range(40)])
    )
    people = np.concatenate([rng.permutation(group) for group in members for _ in range(3)])
    features = rng.normal(size=(pool, 256))[people] + 0.7 * rng.normal(size=(360, 256))
    linked = link_people(F.normalize(torch.tensor(features).float()), np.arange(360) // 3, np.arange(360) // 9)
    right = (same(linked) & same(people)).sum()
    assert right == same(people).sum() and right > 0.9 * same(linked).sum()


def test_the_people_of_one_view_are_never_linked_and_someone_seen_once_is_not_labelled():
    features = F.normalize(torch.tensor([[1.0, 0.1, 0], [1, 0, 0], [0, 0, 1], [1, 0, 0]]))
    assert link_people(features, np.array([0, 0, 1, 1]), np.zeros(4, int)).tolist() == [-1, 0, -1, 0]
    assert link_people(features[:1], np.zeros(1, int), np.zeros(1, int)).tolist() == [-1]


def test_people_keep_the_number_that_most_of_them_had():
    assert renumbered(np.array([0, 0, 0, 1, 1, -1]), np.array([4, 4, 2, 0, 0, 2])).tolist() == [4, 4, 4, 0, 0, -1]
    assert renumbered(np.array([-1, -1]), np.array([-1, -1])).tolist() == [-1, -1]


@pytest.fixture
def keys(dataset):
    root = write_rows("bare", [row | {"person": ""} for row in rows_of(dataset)])
    return *TINY, *REMEMBERING, "--data.root", root, "--trainer.max_steps", 20, "--trainer.checkpoint_interval", 4


def test_linked_people_train_the_person_losses_and_a_resumed_run_ends_the_same(keys, monkeypatch, capsys):
    cli("train", *keys, "--run_dir", "whole")
    assert capsys.readouterr().out.count("Linked") == 3 and min(logged("whole", "loss/identity").values()) > 0
    save = Checkpoints._save

    def stopping(self, trainer):
        save(self, trainer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises((KeyboardInterrupt, SystemExit)):
        patch.setattr(Checkpoints, "_save", stopping)
        cli("train", *keys, "--run_dir", "cut")
    assert not Path("cut/metrics.json").exists()
    cli("train", *keys, "--run_dir", "cut")
    torch.testing.assert_close(weights("cut"), weights("whole"), rtol=0, atol=0)


def test_two_processes_link_alike(keys):
    cli("train", *keys, "--run_dir", "one", "--trainer.max_steps", 2)
    in_two_processes("train", *keys, "--run_dir", "two", "--trainer.max_steps", 2)
    assert torch.load("one/last.ckpt")["pseudo_labels"].equal(torch.load("two/last.ckpt")["pseudo_labels"])


def test_labels_are_kept_and_only_so_many_people_are_linked(dataset, monkeypatch):
    monkeypatch.setattr(pseudo_labels, "MOST_PEOPLE", 40)
    rows = [row | {"person": row["person"] * (row["person"] < "005")} for row in rows_of(dataset)]
    cli("train", *TINY, "--data.root", write_rows("few", rows), "--run_dir", "run")
    stored = torch.load("run/last.ckpt")
    assert (
        10 < (stored["pseudo_labels"] >= 0).sum() <= 40 and 20 < stored["state_dict"]["loss.prototypes"].shape[1] <= 25
    )
