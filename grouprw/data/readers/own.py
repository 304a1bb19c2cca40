"""A reader of the user's own, and the checks on what it returns."""

import inspect
from dataclasses import replace
from pathlib import Path

from grouprw.class_paths import Trust, build, build_nested, check_arguments, load_class
from grouprw.data.readers.labels import each_once, one_spelling, split_and_role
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
    origins, members = [view.origin for view in views], [member for view in views for member in view.members]
    groups, cameras = (one_spelling(f, [getattr(view, f) for view in views], origins) for f in ("group", "camera"))
    people = iter(one_spelling("person", [each.person for each in members], [each.origin for each in members]))
    return [
        replace(
            view, members=each_once(m._replace(person=next(people)) for m in view.members), group=group, camera=seen
        )
        for view, group, seen in zip(views, groups, cameras, strict=True)
    ]


def _checked(view: object, origin: str) -> View:
    """The view in the types that the built-in readers give: text for labels, and floats for boxes."""
    if not isinstance(view, View) or not view.members or not all(isinstance(each, Member) for each in view.members):
        raise InputError(f"{origin}: a reader returns grouprw.View objects, each with at least one grouprw.Member")
    group, camera, split, role = (_text(label) for label in (view.group, view.camera, view.split, view.role))
    if not group:
        raise InputError(f"{origin}: group is empty")
    split, role = split_and_role(split, role, origin)
    try:
        members = [
            Member((float(x1), float(y1), float(x2), float(y2)), _text(person), where or origin)
            for (x1, y1, x2, y2), person, where in view.members
        ]
    except TypeError, ValueError:
        raise InputError(f"{origin}: a box is four numbers, x1 y1 x2 y2") from None
    return View(Path(view.image), tuple(members), group, camera, split, role, view.pixels)


def _text(label: object) -> str:
    return "" if label is None else str(label)
