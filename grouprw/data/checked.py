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

from grouprw.data import copies, decoding, pictures
from grouprw.data.readers.labels import Note, require_within_limits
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
    notes: list[str]
    """What the reader has left out."""


def check(root: Path, read: Callable[[Note], list[View]], files: Sequence[Path] = ()) -> Checked:
    """`read` gives the dataset's views. If it takes them from `files`, it is called only when something changed."""
    checking = [file_digest(Path(file)) for file in (__file__, copies.__file__, decoding.__file__, pictures.__file__)]
    path = cache_folder("checked") / f"{digest(os.fspath(root.resolve()), checking)}.json"
    for file in files:
        require_within_limits(file)
    labels = digest([(os.fspath(file), file_digest(file)) for file in files], code_version()) if files else None
    try:
        record = json.loads(path.read_bytes())
    except OSError, ValueError:
        record = {"labels": None, "pictures": []}
    same_labels = labels and labels == record["labels"]
    if same_labels and all(then and stamp(name) == then for name, then, *_ in record["pictures"]):
        return _unpacked(record)
    passed = {
        name: (then, pictures.Identity(content, (width, height), sketch))
        for name, then, content, width, height, sketch in record["pictures"]
    }
    del record
    notes: list[str] = []
    stamped = sorted(_verify_changed(read(notes.append), passed), key=lambda each: (each[0].group, each[0].content))
    views = [view for view, _ in stamped]
    fingerprint = digest([(v.content, v.people, v.group, v.camera, v.split, v.role) for v in views])
    record = {"labels": labels, "fingerprint": fingerprint, "notes": notes} | _packed(stamped, bool(labels))
    with suppress(OSError):  # without the record, the next start is only slower
        write_text(path, json.dumps(record))
    return Checked(views, fingerprint, notes)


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
    known = {identity.digest: identity for _, identity in passed.values()}
    found = pictures.verify([view for view, _ in changed], known=known)
    return verified + [(view, now) for view, (_, now) in zip(found, changed, strict=True)]


def _packed(stamped: list[tuple[View, Any]], whole: bool) -> dict[str, Any]:
    """Each view's picture, and with `whole` also its labels and its members."""
    views = [view for view, _ in stamped] if whole else []
    return {
        "pictures": [[os.fspath(view.image), now, view.digest, *view.extent, view.sketch] for view, now in stamped],
        "views": [[len(view), view.key, view.group, view.camera, view.split, view.role] for view in views],
        "boxes": [edge for view in views for member in view.members for edge in member.box],
        "people": [person for view in views for person in view.people],
        "origins": [member.origin for view in views for member in view.members],
    }


def _unpacked(record: dict[str, Any]) -> Checked:
    boxes = zip(*[iter(record["boxes"])] * 4, strict=True)
    members, views = map(Member, boxes, record["people"], record["origins"], strict=True), []
    for picture, (size, key, *labels) in zip(record["pictures"], record["views"], strict=True):
        (name, _, content, width, height, sketch), (group, camera, split, role) = picture, map(sys.intern, labels)
        own = tuple(islice(members, size))
        view = View(Path(name), own, group, camera, split, role, None, content, (width, height), sketch=sketch)
        vars(view)["key"] = key  # a cached property, which takes longer to compute than all of this
        views.append(view)
    return Checked(views, record["fingerprint"], record["notes"])
