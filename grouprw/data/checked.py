"""A record of the pictures that a dataset's check has passed, so that the next start reads only those that changed."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from grouprw.data.pictures import identified, verify
from grouprw.data.view import View
from grouprw.storage import cache_folder, digest, stamp, write_text
from grouprw.version import code_version

SETTLED = 2_000_000_000
"""In nanoseconds. A file that is any newer could change again under the same time stamp, and is left out."""


def verify_changed(views: Sequence[View], root: Path) -> list[View]:
    """What `verify` returns, without opening a file whose size, inode and times are those with which it last passed."""
    path = cache_folder("checked") / f"{digest(os.fspath(root.resolve()), code_version())}.json"
    try:
        before: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError):
        before = {}
    settled, records = time.time_ns() - SETTLED, {}
    verified: dict[int, View] = {}
    stamps: dict[int, list[int] | None] = {}
    for position, view in enumerate(views):
        name, now = os.fspath(view.image), stamp(view.image) if view.pixels is None else None
        if (record := before.get(name)) and record[0] == now:
            records[name], verified[position] = record, identified(view, (record[1], tuple(record[2])))
        else:
            stamps[position] = now
    known = {record[1]: tuple(record[2]) for record in before.values()} if stamps else {}
    for (position, now), view in zip(
        stamps.items(), verify([views[each] for each in stamps], known=known), strict=True
    ):
        verified[position] = view
        if now and now[-1] < settled:
            records[os.fspath(view.image)] = [now, view.digest, list(view.extent)]
    if records != before:
        with suppress(OSError):  # without the record, the next start is only slower
            write_text(path, json.dumps(records))
    return [verified[position] for position in range(len(views))]
