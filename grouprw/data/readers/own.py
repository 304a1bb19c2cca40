"""A reader of the user's own, and the checks on what it returns."""

import inspect
from dataclasses import replace
from pathlib import Path

from grouprw.class_paths import Trust, build, build_nested, check_arguments, load_class
from grouprw.data.readers.labels import each_once, one_spelling, split_and_role
from grouprw.data.view import View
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
    given: list[object] = []
    try:
        given.extend(read(root, **arguments) or ())
    except InputError as error:
        raise InputError(f"{path}, after {len(given)} views: {error}") from error
    views = [_checked(view, f"{path}, view {number}") for number, view in enumerate(given, 1)]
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
    """The view with text for labels, as the built-in readers give it."""
    if not isinstance(view, View) or not view.members:
        raise InputError(f"{origin}: a reader returns grouprw.View objects, each with at least one grouprw.Member")
    group, camera, split, role = (_text(label) for label in (view.group, view.camera, view.split, view.role))
    if not group:
        raise InputError(f"{origin}: group is empty")
    members = [member._replace(origin=member.origin or origin) for member in view.members]
    return View(view.image, members, group, camera, *split_and_role(split, role, origin), view.pixels)


def _text(label: object) -> str:
    return "" if label is None else str(label)
