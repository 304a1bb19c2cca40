"""Holding a folder on any file system: Lustre and NFS are often mounted without `flock`."""

import os
import sys
from pathlib import Path

from filelock import LeaseCompromise, SoftFileLease

LEASE = 20
"""Seconds after which the claim of a process on another node, which has stopped renewing it, is taken over."""


def lease_on(folder: Path, timeout: float = -1) -> SoftFileLease:
    def lost(how: LeaseCompromise) -> None:
        if how.reason == "owner-changed":
            print(f"error: another process took over {folder} while this one stood still", file=sys.stderr, flush=True)
            os._exit(1)  # anything that it still wrote would be over the other's work

    return SoftFileLease(
        folder / ".lease", lease_duration=LEASE, heartbeat_interval=LEASE / 10, on_compromise=lost, timeout=timeout
    )
