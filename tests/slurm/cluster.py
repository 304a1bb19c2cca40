"""A Slurm of two nodes on the loopback address, with its own keys, ports and files. Its GPUs are only names."""

import os
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from support import LOOPBACK, free_port

CONFIG = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
GresTypes=gpu
NodeName={host} NodeAddr=127.0.0.1 Port={ports[1]} CPUs=24 Gres=gpu:4
NodeName={second} NodeHostname={host} NodeAddr=127.0.0.1 Port={ports[2]} CPUs=24 Gres=gpu:4
PartitionName=usual Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2 PreemptMode=OFF
"""


def until(condition, what, seconds=300):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"no {what}"
        time.sleep(0.2)
    return found


class Cluster:
    def __init__(self, folder):
        self.variables = LOOPBACK | {"SLURM_CONF": str(folder / "slurm.conf")}
        del self.variables["MASTER_ADDR"]  # the product has to find the first node

    def __call__(self, *arguments, check=True):
        done = subprocess.run(map(str, arguments), env=os.environ | self.variables, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def submit(self, *arguments):
        return self("sbatch", "--parsable", *arguments)

    def show(self, job):
        return dict(field.partition("=")[::2] for field in self("scontrol", "show", "job", job).split())

    def wait(self, job):
        """The state in which the job ends."""
        waiting = "PENDING", "RUNNING", "COMPLETING", "CONFIGURING", "REQUEUED"
        until(lambda: self.show(job)["JobState"] not in waiting, f"end of job {job}", 600)
        return self.show(job)["JobState"]


@contextmanager
def two_nodes(folder):
    host, cluster = socket.gethostname().split(".")[0], Cluster(folder)
    nodes = host, f"{host}z"
    ports = [free_port() for _ in range(3)]
    (folder / "slurm.conf").write_text(CONFIG.format(host=host, second=nodes[1], ports=ports, folder=folder))
    for number in range(4):
        (folder / f"gpu{number}").symlink_to(f"/dev/{('null', 'zero', 'full', 'urandom')[number]}")
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-3]\n")
    Path(key := folder / "munge.key").write_bytes(os.urandom(128))
    key.chmod(0o600)
    files = (f"--{name}={folder}/munge.{name}" for name in ("pid-file", "seed-file", "log-file"))
    munge = ["munged", "--foreground", "--force", f"--key-file={key}", f"--socket={folder}/munge.socket", *files]
    with ExitStack() as stack, (folder / "daemons.log").open("w") as log:
        for daemon in (munge, ["slurmctld", "-D"], *(["slurmd", "-D", "-N", node] for node in nodes)):
            process = subprocess.Popen(daemon, env=os.environ | cluster.variables, stdout=log, stderr=log)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            until((folder / "munge.socket").exists, "munged", 20)
        idle = "sinfo", "--noheader", "--partition=usual", "--states=idle", "--format=%D"
        until(lambda: cluster(*idle, check=False) == "2", f"idle nodes; see the logs in {folder}", 60)
        yield cluster
