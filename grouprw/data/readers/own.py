"""A reader of the user's own, and the checks on what it returns."""

import inspect
from pathlib import Path

from grouprw.class_paths import Trust, build, build_nested, check_arguments, load_class
from grouprw.data.readers.table import KEYWORDS
from grouprw.data.view import Member, View
from grouprw.errors import InputError
from grouprw.settings import Component

KEY = "data.reader"


def read_with(reader: Component, root: Path, trust: Trust) -> list[View]:
    """The reader is a function of the root and its `init_args`, or a class whose objects are functions of the root."""
    path, found = reader.class_path, load_class(reader.class_path, KEY, trust)
    if inspect.isclass(found):
        read, arguments = build(path, reader.init_args, KEY, trust), {}
    else:
        read, arguments = found, build_nested(reader.init_args, f"{KEY}.init_args", trust)
    check_arguments(read, path, KEY, root, **arguments)
    views = [_checked(view, f"{path}, view {number}") for number, view in enumerate(read(root, **arguments) or (), 1)]
    if not views:
        raise InputError(f"{KEY}: {path} found no views in {root}")
    return views


def _checked(view: object, origin: str) -> View:
    """The view in the types that the built-in readers give: text for labels, and floats for boxes."""
    if not isinstance(view, View) or not view.members or not all(isinstance(each, Member) for each in view.members):
        raise InputError(f"{origin}: a reader returns grouprw.View objects, each with at least one grouprw.Member")
    group, camera, split, role = (_text(label) for label in (view.group, view.camera, view.split, view.role))
    if not group:
        raise InputError(f"{origin}: group is empty")
    for name, value in (("split", split), ("role", role)):
        if value not in ("", *KEYWORDS[name]):
            raise InputError(f"{origin}: {name} is {value!r}, not {' or '.join(KEYWORDS[name])}")
    try:
        members = [
            Member((float(x1), float(y1), float(x2), float(y2)), _text(person), where or origin)
            for (x1, y1, x2, y2), person, where in view.members
        ]
    except (TypeError, ValueError):
        raise InputError(f"{origin}: a box is four numbers, x1 y1 x2 y2") from None
    return View(Path(view.image), tuple(members), group, camera, split, role, view.pixels)


def _text(label: object) -> str:
    return "" if label is None else str(label)
