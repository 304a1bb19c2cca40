"""Checking a dataset, and a record of the check, so that the next start reads only the files that have changed."""

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from grouprw.data import pictures
from grouprw.data.view import Member, View
from grouprw.storage import cache_folder, digest, file_digest, stamp, write_text
from grouprw.version import code_version

SETTLED = 2_000_000_000
"""In nanoseconds. A file that is any newer could change again under the same time stamp, so its stamp is not kept."""


class Checked(NamedTuple):
    views: list[View]
    """Verified, in an order that owes nothing to that of the rows or to the names of the files."""
    fingerprint: str
    """Changes with any picture, box or label, and with nothing else."""


def check(root: Path, read: Callable[[], list[View]], table: Path | None) -> Checked:
    """`read` gives the dataset's views. If it takes them from one `table`, it is called only when something changed."""
    checking = [file_digest(Path(file)) for file in (__file__, pictures.__file__)]
    path = cache_folder("checked") / f"{digest(os.fspath(root.resolve()), checking)}.json"
    labels = digest(os.fspath(table), file_digest(table), code_version()) if table and table.is_file() else None
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        record = {"labels": None, "pictures": []}
    same_labels = labels and labels == record["labels"]
    if same_labels and all(then and stamp(name) == then for name, then, *_ in record["pictures"]):
        return _unpacked(record)
    passed = {name: (then, (content, (width, height))) for name, then, content, width, height in record["pictures"]}
    del record
    stamped = sorted(_verify_changed(read(), passed), key=lambda each: (each[0].group, each[0].content))
    views = [view for view, _ in stamped]
    fingerprint = digest([(v.content, v.people, v.group, v.camera, v.split, v.role) for v in views])
    with suppress(OSError):  # without the record, the next start is only slower
        write_text(path, json.dumps({"labels": labels, "fingerprint": fingerprint} | _packed(stamped, bool(labels))))
    return Checked(views, fingerprint)


def _verify_changed(views: Sequence[View], passed: dict[str, tuple[Any, pictures.Identity]]) -> list[tuple[View, Any]]:
    """Each view verified, with its picture's stamp. A picture is not opened if it has `passed` under that stamp."""
    settled, verified, changed = time.time_ns() - SETTLED, [], []
    for view in views:
        now = stamp(view.image) if view.pixels is None else None
        then, identity = passed.get(os.fspath(view.image), (None, None))
        if now and now == then and identity:
            verified.append((pictures.identified(view, identity), now))
        else:
            changed.append((view, now if now and now[-1] < settled else None))
    known = dict(identity for _, identity in passed.values())
    found = pictures.verify([view for view, _ in changed], known=known)
    return verified + [(view, now) for view, (_, now) in zip(found, changed, strict=True)]


def _packed(stamped: list[tuple[View, Any]], whole: bool) -> dict[str, Any]:
    """Each view's picture, and with `whole` also its labels and its members."""
    views = [view for view, _ in stamped] if whole else []
    return {
        "pictures": [[os.fspath(view.image), now, view.digest, *view.extent] for view, now in stamped],
        "views": [[len(view), view.key, view.group, view.camera, view.split, view.role] for view in views],
        "boxes": [edge for view in views for member in view.members for edge in member.box],
        "people": [person for view in views for person in view.people],
        "origins": [member.origin for view in views for member in view.members],
    }


def _unpacked(record: dict[str, Any]) -> Checked:
    boxes = zip(*[iter(record["boxes"])] * 4, strict=True)
    members, views = map(Member, boxes, record["people"], record["origins"]), []
    for picture, (size, key, *labels) in zip(record["pictures"], record["views"], strict=True):
        (name, _, content, width, height), (group, camera, split, role) = picture, map(sys.intern, labels)
        own = tuple(islice(members, size))
        view = View(Path(name), own, group, camera, split, role, digest=content, extent=(width, height))
        vars(view)["key"] = key  # a cached property, which takes longer to compute than all of this
        views.append(view)
    return Checked(views, record["fingerprint"])
