"""How many processes a run has and who starts them, checked against what SLURM has started."""

import os
import re
from typing import NamedTuple

from lightning.pytorch.plugins.environments import (
    ClusterEnvironment,
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)

from grouprw.config.schema import TrainerSettings
from grouprw.errors import InputError
from grouprw.progress import say

INTERACTIVE_STEP = "4294967290"


class Launch(NamedTuple):
    devices: int | list[int]
    num_nodes: int
    environment: ClusterEnvironment | None = None
    """None leaves it to Lightning."""

    @property
    def on_each_node(self) -> int:
        return len(self.devices) if isinstance(self.devices, list) else self.devices


def _of_the_step(name: str, job_name: str, default: str) -> str:
    """A step inherits the job's variables, which are wrong for it if srun was given other numbers."""
    return os.environ.get(f"SLURM_STEP_{name}") or os.environ.get(f"SLURM_{job_name}") or default


class SrunTasks(ClusterEnvironment):
    """The tasks of one srun. Lightning's own class refuses `srun -n 4`, and handles signals in its own way."""

    @property
    def creates_processes_externally(self) -> bool:
        return True

    @property
    def main_address(self) -> str:
        nodes = _of_the_step("NODELIST", "NODELIST", "127.0.0.1")
        return os.environ.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(nodes)

    @property
    def main_port(self) -> int:
        """Different for jobs, and for steps of one job, that share a node."""
        job, step = (int(os.environ.get(name, 0)) for name in ("SLURM_JOB_ID", "SLURM_STEP_ID"))
        return int(os.environ.get("MASTER_PORT") or 15000 + (job + 1009 * step) % 15000)

    @staticmethod
    def detect() -> bool:
        """A batch script and an interactive shell have most of a task's variables, and no other task beside them."""
        step, batch = os.environ.get("SLURM_STEP_ID"), os.environ.get("ENVIRONMENT") == "BATCH"
        shell = step == INTERACTIVE_STEP or "SLURM_PTY_PORT" in os.environ
        return "SLURM_PROCID" in os.environ and not shell and (step is not None or not batch)

    def world_size(self) -> int:
        return int(_of_the_step("NUM_TASKS", "NTASKS", "1"))

    def global_rank(self) -> int:
        return int(os.environ["SLURM_PROCID"])

    def local_rank(self) -> int:
        return int(os.environ["SLURM_LOCALID"])

    def node_rank(self) -> int:
        return int(os.environ["SLURM_NODEID"])

    def set_world_size(self, size: int) -> None:
        """SLURM has set it."""

    def set_global_rank(self, rank: int) -> None:
        """SLURM has set it."""


def as_configured(settings: TrainerSettings, gpus: int | None) -> Launch:
    """`gpus` is how many this process sees, or None for a run on anything else."""
    devices = settings.devices
    return Launch(gpus or 1 if devices == "auto" or devices == -1 else devices, settings.num_nodes)


def plan_launch(settings: TrainerSettings, gpus: int | None) -> Launch:
    launch = as_configured(settings, gpus)
    if "SLURM_JOB_ID" not in os.environ or TorchElasticEnvironment.detect():
        return launch
    if SrunTasks.detect() and (tasks := SrunTasks()).world_size() > 1:
        return _under_srun(settings, launch, tasks, gpus)
    if launch.num_nodes > 1 and "NODE_RANK" not in os.environ:
        raise InputError(
            f"trainer.num_nodes is {launch.num_nodes}, and this command was started once, so it would wait for the"
            f" others for ever. Start it with `srun --nodes={launch.num_nodes} --ntasks-per-node={launch.on_each_node}"
            " python ...`, as docs/train.sbatch does"
        )
    if (nodes := int(_of_the_step("NUM_NODES", "JOB_NUM_NODES", "1"))) > launch.num_nodes:
        say(f"This run uses one of the job's {nodes} nodes. To use them all, put srun before the command")
    return launch._replace(environment=LightningEnvironment())  # which starts this node's other processes


def _under_srun(settings: TrainerSettings, launch: Launch, tasks: SrunTasks, gpus: int | None) -> Launch:
    nodes = int(_of_the_step("NUM_NODES", "NNODES", str(launch.num_nodes)))
    each, spare = divmod(tasks.world_size(), nodes)
    started = f"srun has started {tasks.world_size()} tasks on {nodes} node{'s' * (nodes > 1)}"
    if spare or len(set(re.findall(r"(?<![x\d])\d+", os.environ.get("SLURM_STEP_TASKS_PER_NODE", "")))) > 1:
        raise InputError(f"{started}, and not equally many on each. Replace --ntasks with --ntasks-per-node")
    if "num_nodes" in settings.model_fields_set and launch.num_nodes != nodes:
        raise InputError(
            f"{started}, and trainer.num_nodes is {launch.num_nodes}. Set `#SBATCH --nodes={launch.num_nodes}`, or"
            f" --trainer.num_nodes {nodes}"
        )
    if gpus is not None and gpus < each:
        raise InputError(
            f"{started}, and each sees only {gpus} GPU{'s' * (gpus > 1)}. Every task has to see all of its node's: set"
            f" `#SBATCH --gpus-per-node={each}`, and remove --gpus-per-task and --gpu-bind"
        )
    if gpus is None and settings.devices in ("auto", -1):
        return Launch(each, nodes, tasks)
    if (wanted := launch.on_each_node) != each:
        raise InputError(
            f"{started}, and trainer.devices asks for {wanted} on each. There has to be one task for each device: set"
            f" `#SBATCH --ntasks-per-node={wanted}`, or --trainer.devices {each}"
        )
    return Launch(launch.devices, nodes, tasks)
