"""Commands that start from video. Each imports torch only once it needs it."""

import argparse
import sys
from typing import Any

from grouprw.cli.configured import add_command
from grouprw.cli.pictures import add_detector, new_table
from grouprw.storage import user_path
from grouprw.tracking.settings import INTERVAL, THRESHOLD


def add_commands(commands: Any) -> None:
    tracker = add_command(commands, "track", track)
    tracker.add_argument("source", type=user_path, help="a video, a folder of frames, or a MOTChallenge folder")
    tracker.add_argument("--out", type=user_path, required=True, help="folder for tracks.csv")
    tracker.add_argument("--fps", type=float, help="frames a second, where the source has no rate or a wrong one")
    tracker.add_argument("--tracks", type=user_path, help="another tracker's output, in MOTChallenge's format")
    tracker.add_argument(
        "--interval", type=float, default=INTERVAL, help="seconds from one detection to the next (default: %(default)s)"
    )
    add_detector(tracker, THRESHOLD)


def track(options: argparse.Namespace) -> None:
    """Follow the people in one camera's footage, and find who walks together."""
    new_table(options.out / "tracks.csv").parent.mkdir(parents=True, exist_ok=True)
    from grouprw.tracking import tracked

    keys = {name: getattr(options, name) for name in ("fps", "tracks", "detector", "threshold", "interval")}
    found = tracked.track(options.source, **keys)
    for warning in found.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    print(f"{found}: {found.save(options.out)}")
