"""Starting W&B without ever prompting."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def start_wandb(folder: Path, project: str, offline: bool, **options: Any) -> Any:
    """A run that is online if the user is logged in and has not asked otherwise. Offline, it contacts nothing."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    mode = "offline" if offline else wandb.setup().settings.mode
    if mode == "online" and not wandb.login(prompt=False, verify=False):
        mode = "offline"
    online = mode == "online"
    # The system monitor asks a cloud metadata address about the machine. Console capture would upload file names.
    unmonitored = {} if online else {"x_disable_stats": True, "x_disable_machine_info": True}
    settings = wandb.Settings(console="off", quiet=True, **unmonitored)
    resume = "allow" if "id" in options else None  # offline too, so that the pieces of a run join when synced
    folder = folder.absolute()  # W&B's own process keeps the working directory of its first run
    try:
        return wandb.init(project=project, dir=folder, mode=mode, resume=resume, settings=settings, **options)
    except wandb.errors.CommError as error:
        if not online:
            raise
        print(f"W&B cannot be reached, so this run is logged offline: {error}", file=sys.stderr)
        wandb.teardown()
        return start_wandb(folder, project, offline=True, **options)


def finish_as_preempted(run: Any, folder: Path) -> None:
    """So that W&B shows a run that will go on, and not one that has crashed."""
    import wandb

    project, offline, run_id = run.project, run.offline, run.id
    try:
        run.mark_preempting()
        run.finish(1)
    except Exception:  # SLURM's SIGTERM also ends W&B's own process, which then fails in whatever it was doing
        with suppress(ConnectionError):
            wandb.teardown()
        run = start_wandb(folder, project, offline, id=run_id)
        run.mark_preempting()
        run.finish(1)
