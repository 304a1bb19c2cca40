"""docs/train.sbatch and its mistakes, on a real Slurm. `tests/slurm/run` runs these."""

import json
import re
import tempfile
from pathlib import Path

import pytest
import torch
from cluster import two_nodes, until
from support import ROOT, TINY, metrics, record, scores_in, wandb_pieces, weights

SCRIPT = ROOT / "docs" / "train.sbatch"
SMALL = "--nodes=1", "--ntasks-per-node=1", "--cpus-per-task=1", "--gpus-per-node=1"


@pytest.fixture(scope="module")
def cluster():
    with tempfile.TemporaryDirectory(prefix="slurm") as folder, two_nodes(Path(folder)) as started:
        yield started


@pytest.fixture
def slurm(cluster):
    Path("train.py").symlink_to(ROOT / "train.py")
    yield cluster
    cluster("scancel", "--user=root")
    until(lambda: not cluster("squeue", "--noheader"), "empty queue")


def output(job):
    return Path(f"slurm-{job}.out").read_text()


def training(folder, after=0):
    """Wait until the run has saved a later step."""
    until(lambda: Path(folder, "last.ckpt").exists() and record(folder).step > after, f"step in {folder}")


def steps(job, what):
    return [int(step) for step in re.findall(rf"{what} after step (\d+)", output(job))]


def test_a_run_that_is_requeued_and_then_preempted_ends_with_the_weights_of_an_unbroken_one(slurm, dataset):
    keys = *TINY, "--data.root", dataset, "--trainer.max_steps", 240, "--trainer.checkpoint_interval", 20
    keys += "--trainer.val_check_interval", 50, "--data.workers", 1
    unbroken = slurm.submit("--ntasks-per-node=2", SCRIPT, *keys)
    assert slurm.wait(unbroken) == "COMPLETED", output(unbroken)

    job = slurm.submit("--ntasks-per-node=2", SCRIPT, *keys, "--wandb.mode", "offline")
    training(folder := f"checkpoints/job-{job}")
    slurm("scancel", "--signal=USR1", job)
    until(lambda: steps(job, "Resuming"), "start after the requeue")
    training(folder, after=steps(job, "Resuming")[0])
    slurm.submit("--partition=urgent", "--nodes=2", "--exclusive", "--wrap=sleep 1")
    assert slurm.wait(job) == "COMPLETED", output(job)

    assert slurm.show(job)["Restarts"] == "2" and "PREEMPTION" in output(job) and "Traceback" not in output(job)
    assert steps(job, "Saved") == steps(job, "Resuming") and len(steps(job, "Saved")) == 2
    torch.testing.assert_close(weights(folder), weights(f"checkpoints/job-{unbroken}"), rtol=0, atol=0)
    assert scores_in(folder) == scores_in(f"checkpoints/job-{unbroken}")
    pieces = wandb_pieces(folder)
    assert {piece.id for piece in pieces} == {json.loads(Path(folder, "run.json").read_text())["id"]}
    # SIGTERM ends W&B's own process, so a short piece of its own marks the preemption.
    assert [piece.preempting for piece in pieces] == [True, False, True, False]
    assert all(piece.resumes for piece in pieces) and pieces[-1].exit == 0


def test_a_task_of_an_array_requeues_only_itself(slurm, dataset):
    keys = *TINY, "--data.root", dataset, "--trainer.max_steps", 100_000, "--trainer.checkpoint_interval", 20
    job = slurm.submit(*SMALL, "--array=0-1", SCRIPT, *keys)
    training(f"checkpoints/job-{job}")  # the last task, whose id is the array's
    slurm("scancel", "--signal=USR1", f"{job}_1")
    until(lambda: steps(f"{job}_1", "Resuming"), "start after the requeue")
    assert [slurm.show(f"{job}_{task}")["Restarts"] for task in (0, 1)] == ["0", "1"]


def test_an_array_shares_the_runs_of_a_series_and_a_second_one_repeats_none(slurm, dataset):
    line = f"--wrap=srun python -m grouprw series --seeds 0 1 2 --config {TINY[1]} --data.root {dataset} --run_dir runs"
    for runs in ([2, 1], [0, 0]):
        job = slurm.submit(*SMALL, "--array=1-2", line)
        until(lambda: not slurm("squeue", "--noheader"), "end of the array", 600)
        printed = [output(f"{job}_{task}") for task in (1, 2)]
        assert [each.count("Test: Rank-1") for each in printed] == runs and "error" not in "".join(printed), printed
    assert sorted(metrics(folder)["seed"] for folder in Path("runs").iterdir()) == [0, 1, 2]


def test_a_cancelled_job_saves_and_does_not_come_back(slurm, dataset):
    keys = *TINY, "--data.root", dataset, "--trainer.max_steps", 100_000, "--trainer.checkpoint_interval", 200
    job = slurm.submit(*SMALL, SCRIPT, *keys)
    training(folder := f"checkpoints/job-{job}")
    slurm("scancel", job)
    assert slurm.wait(job) == "CANCELLED" and [record(folder).step] == steps(job, "Saved")


WAITING = """
import os, pathlib, time, torch.distributed
from lightning import Callback

class Waiting(Callback):
    '''At its first start, the second process is busy and the first waits for it, outside Python.'''

    def setup(self, trainer, module, stage):
        if "SLURM_RESTART_COUNT" not in os.environ:
            pathlib.Path(f"waiting{trainer.global_rank}").touch()
            time.sleep(600 * trainer.global_rank)
            torch.distributed.barrier()
"""


def test_a_signal_before_training_requeues_too(slurm, dataset):
    Path("waiting.py").write_text(WAITING)
    keys = *TINY, "--data.root", dataset, "--trainer.callbacks", "waiting.Waiting"
    job = slurm.submit("--ntasks-per-node=1", SCRIPT, *keys)
    until(lambda: len(list(Path().glob("waiting[01]"))) == 2, "waiting")
    slurm("scancel", "--signal=USR1", job)
    assert slurm.wait(job) == "COMPLETED" and slurm.show(job)["Restarts"] == "1", output(job)


PROCESSES = """
from lightning import Callback

class Count(Callback):
    def on_train_start(self, trainer, module):
        print(f"process {trainer.global_rank} of {trainer.world_size}", flush=True)
"""
GPUS = f"PYTHONPATH={ROOT / 'tests'} srun python -m pretended train"
LAUNCHES = {
    "one task starts the others": ("--ntasks=1", "srun python train.py --trainer.devices 2", 2),
    "no srun": ("--ntasks-per-node=2", "python train.py --trainer.devices 2", 2),
    "only --ntasks": ("--nodes=2 --ntasks=2", "srun python train.py", 2),
    "fewer tasks than the job has": ("--nodes=2 --ntasks-per-node=4", "srun -N1 -n2 python train.py", 2),
    "no srun on two nodes": ("--nodes=2", "python train.py --trainer.num_nodes 2", "srun --nodes=2"),
    "too few tasks": ("--nodes=2 --ntasks-per-node=1", "srun python train.py --trainer.devices 4", "per-node=4"),
    "too many tasks": ("--ntasks-per-node=2", "srun python train.py --trainer.devices 1", "--trainer.devices 2"),
    "other nodes": ("--nodes=2 --ntasks-per-node=1", "srun python train.py --trainer.num_nodes 1", "num_nodes 2"),
    "uneven tasks": ("--nodes=2 --ntasks=3", "srun python train.py", "Replace --ntasks"),
    "a GPU for each task": ("--nodes=1 --ntasks=2 --gpus-per-task=1", GPUS, "--gpus-per-node=2"),
    "idle GPUs": ("--nodes=2 --ntasks-per-node=1 --gpus-per-node=4", GPUS, "--ntasks-per-node=4"),
}


@pytest.mark.parametrize("launch", LAUNCHES)
def test_a_launch_works_or_stops_with_the_line_to_change(launch, slurm, dataset):
    options, line, expected = LAUNCHES[launch]
    Path("processes.py").write_text(PROCESSES)
    keys = f"--config {TINY[1]} --data.root {dataset} --run_dir run --trainer.callbacks processes.Count"
    job = slurm.submit(*options.split(), f"--wrap={line} {keys}")
    state, printed = slurm.wait(job), output(job)
    assert "Traceback" not in printed, printed
    if isinstance(expected, str):
        assert state == "FAILED" and re.search(f"error: .*{expected}", printed) and not Path("run").exists(), printed
    else:
        assert state == "COMPLETED" and printed.count("Test: Rank-1") == 1, printed
        assert sorted(re.findall(r"process (\d) of (\d)", printed)) == [(str(n), "2") for n in range(expected)]
