"""`python -m` and `python -c` as real processes, forked from one that has spent the seconds to import the libraries."""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

SERVER = multiprocessing.get_context("forkserver")
# Not Lightning or grouprw, which read a process's rank and settings from its environment as they are imported.
SERVER.set_forkserver_preload(["timm", "torch_geometric", "torchmetrics"])


def _run(option, program, arguments, environment, output):
    for stream in (1, 2):
        os.dup2(os.open(output, os.O_WRONLY | os.O_APPEND), stream)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = [option, *arguments]
    if option == "-m":
        sys.path.insert(0, str(Path.cwd()))
        runpy.run_module(program, run_name="__main__", alter_sys=True)
    else:
        exec(program, {"__name__": "__main__"})


class Forked:
    """As much of subprocess.Popen as the tests use."""

    def __init__(self, arguments, env):
        _, option, program, *rest = map(str, arguments)
        self.output = tempfile.NamedTemporaryFile()  # noqa: SIM115  (it goes with this object)
        self.process = SERVER.Process(target=_run, args=(option, program, rest, env, self.output.name))
        self.process.start()
        self.kill = self.process.kill

    def poll(self):
        return self.process.exitcode

    returncode = property(poll)

    def send_signal(self, number):
        os.kill(self.process.pid, number)

    def communicate(self, timeout):
        self.process.join(timeout)
        return Path(self.output.name).read_text(), None
