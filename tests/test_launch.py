"""Tasks and devices under SLURM's variables, and the lock on a run's folder. tests/slurm has the real thing."""

import errno
import fcntl
import re
from pathlib import Path

import pytest
from filelock import Timeout
from lightning.pytorch.plugins.environments import LightningEnvironment
from support import TINY, cli, record

from grouprw import InputError, locks
from grouprw.config.schema import TrainerSettings
from grouprw.runs.launch import SrunTasks, plan_launch


def srun(tasks, nodes=1, spread=None):
    step = {"STEP_ID": 0, "STEP_NUM_TASKS": tasks, "STEP_NUM_NODES": nodes, "NTASKS": 99}
    return step | {"STEP_TASKS_PER_NODE": spread or f"{tasks // nodes}(x{nodes})"}


@pytest.mark.parametrize(
    ("variables", "keys", "gpus", "expected"),
    [
        (srun(1), {"devices": 4}, 4, (4, 1, LightningEnvironment)),
        (srun(1), {}, 4, (4, 1, LightningEnvironment)),
        ({"NTASKS": 4}, {"devices": 4}, 4, (4, 1, LightningEnvironment)),
        (srun(4) | {"PTY_PORT": 1}, {}, 4, (4, 1, LightningEnvironment)),
        (srun(8, 2), {}, 4, (4, 2, SrunTasks)),
        (srun(24, 12), {}, None, (2, 12, SrunTasks)),
        (srun(2), {"devices": [1, 3]}, 4, ([1, 3], 1, SrunTasks)),
        ({"NTASKS": 8}, {"num_nodes": 2}, 4, "srun --nodes=2 --ntasks-per-node=4"),
        (srun(2, 2), {}, 4, "--ntasks-per-node=4`, or --trainer.devices 1"),
        (srun(2), {"devices": 1}, 1, "--gpus-per-node=2`, and remove --gpus-per-task"),
        (srun(8, 2), {"num_nodes": 1}, 4, "--trainer.num_nodes 2"),
        (srun(4, 2, "3,1"), {}, 4, "Replace --ntasks with --ntasks-per-node"),
    ],
)
def test_a_launch_works_or_names_the_line_to_change(variables, keys, gpus, expected, monkeypatch):
    monkeypatch.setenv("ENVIRONMENT", "BATCH")
    for name, value in ({"JOB_ID": 7, "PROCID": 0} | variables).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    if isinstance(expected, str):
        with pytest.raises(InputError, match=re.escape(expected)):
            plan_launch(TrainerSettings(**keys), gpus)
    else:
        devices, nodes, environment = plan_launch(TrainerSettings(**keys), gpus)
        assert (devices, nodes, type(environment)) == expected


@pytest.mark.parametrize("cause", [errno.ENOLCK, errno.ENOSYS])
def test_a_run_needs_no_flock(cause, dataset, monkeypatch):
    def refuse(*_):
        raise OSError(cause, "no locks here")

    monkeypatch.setattr(fcntl, "flock", refuse)
    monkeypatch.setattr(fcntl, "lockf", refuse)
    cli("train", *TINY, "--data.root", dataset, "--run_dir", "run")
    assert record("run").step == 4 and not list(Path("run").glob(".*"))


def test_a_held_folder_is_refused_and_one_that_another_node_left_is_taken(monkeypatch):
    monkeypatch.setattr(locks, "LEASE", 1.0)
    with locks.lease_on(Path()):
        claim = Path(".lease").read_text()
        with pytest.raises(Timeout):
            locks.lease_on(Path(), timeout=1.5).acquire()
    Path(".lease").write_text(elsewhere := re.sub(r"host=.*", "host=another", claim))
    with locks.lease_on(Path(), timeout=30):
        assert claim != elsewhere != Path(".lease").read_text()
