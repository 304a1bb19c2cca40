"""What can be matched: pictures, arrays, folders, files of labels and footage."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from grouprw.data.decoding import MAX_PIXELS
from grouprw.data.members import Member
from grouprw.data.pictures import Known, list_pictures, verify
from grouprw.data.readers.files import ENDINGS, read_labels
from grouprw.data.readers.labels import Note
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.perception.detector import PersonDetector, could_show_people
from grouprw.storage import user_path
from grouprw.tracking import video
from grouprw.tracking.standing import standing_together
from grouprw.tracking.tracked import Tracked


@dataclass(frozen=True, eq=False)
class Photo:
    """A path or an (H, W, 3) array of RGB bytes, with its people's boxes as (n, 4) x1 y1 x2 y2 in pixels."""

    image: str | os.PathLike[str] | np.ndarray
    boxes: ArrayLike | None = None


type Item = str | os.PathLike[str] | np.ndarray | Photo
type Source = Item | Tracked | Sequence[Item | Tracked]


def table_in(path: Path) -> Path | None:
    """The file of labels that a path stands for, if any."""
    table = path / "groups.csv" if path.is_dir() else path
    return table if table.suffix.lower() in ENDINGS and table.is_file() else None


def pictures_and_footage(source: Source) -> tuple[list[Item], list[Path | Tracked]]:
    """A folder stands for its videos only if it holds no pictures, since phones keep a short one beside each photo."""
    pictures, footage = list[Item](), list[Path | Tracked]()
    for item in source if isinstance(source, Sequence) and not isinstance(source, str) else [source]:
        if isinstance(item, Tracked):
            footage.append(item)
        elif isinstance(item, str | os.PathLike) and (videos := _videos_at(user_path(item))):
            footage += videos
        else:
            pictures.append(item)
    return pictures, footage


def _videos_at(path: Path) -> list[Path]:
    files = list_pictures(path) if path.is_dir() and not table_in(path) else [path]
    return files if all(file.suffix.lower() in video.ENDINGS and not file.is_dir() for file in files) else []


def views_of(items: Sequence[Item], note: Note, skip: Note) -> list[View]:
    """Unverified views. A picture that came without boxes is a view without members.

    `note` hears what a file of labels leaves unused, and `skip` of each picture that a folder's groups.csv lacks.
    """
    return [view for number, item in enumerate(items, 1) for view in _views(item, f"array {number}", note, skip)]


def group_folders(root: Path) -> tuple[list[View], list[str]]:
    """A view without members for each picture in root/GROUP/, and a line on each picture outside a group's folder.

    If no picture is in a group's folder, they all give views, with no group.
    """
    places = {picture: picture.relative_to(root).parts for picture in list_pictures(root)}
    if not places:
        raise InputError(f"{root} holds no pictures")
    if views := [View(picture, (), group=parts[0]) for picture, parts in places.items() if len(parts) > 1]:
        return views, [f"{picture}: not in a group's folder" for picture, parts in places.items() if len(parts) == 1]
    return [View(picture, ()) for picture in places], []


def _views(item: Item, name: str, note: Note, skip: Note) -> list[View]:
    photo = item if isinstance(item, Photo) else Photo(item)
    if isinstance(pixels := photo.image, np.ndarray):
        if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] != 3 or not pixels.size:
            raise InputError(f"{name} is {pixels.dtype} of shape {pixels.shape}, not uint8 of shape (H, W, 3)")
        if pixels.size > 3 * MAX_PIXELS:
            raise InputError(f"{name} has more than the limit of {MAX_PIXELS:,} pixels")
        return [View(Path(name), _members(photo.boxes, name), pixels=pixels.copy())]
    path = user_path(pixels)
    if photo.boxes is None and (table := table_in(path)):
        views = read_labels([table], note)
        if path.is_dir():  # whoever corrected the table may have meant to leave these out
            listed = {view.image for view in views}
            others = [picture for picture in list_pictures(path) if picture not in listed]
            files = {picture.resolve() for picture in listed} if others else listed
            for picture in (picture for picture in others if picture.resolve() not in files):
                skip(f"{picture}: it has no row in {table}")
        return views
    if photo.boxes is None and path.is_dir():
        return [View(picture, ()) for picture in list_pictures(path)]
    return [View(path, _members(photo.boxes, str(path)))]


def _members(boxes: ArrayLike | None, name: str) -> tuple[Member, ...]:
    if boxes is None:
        return ()
    try:
        corners = np.asarray(boxes, float)
    except TypeError, ValueError:
        corners = np.empty(0)
    if corners.ndim != 2 or corners.shape[1] != 4 or not corners.size or not np.isfinite(corners).all():
        raise InputError(f"{name}: boxes must be rows of four numbers, x1 y1 x2 y2")
    return tuple(Member(tuple(box), "", f"{name}, box {row}") for row, box in enumerate(corners.tolist(), 1))


def whole(view: View, people: list[Member]) -> list[View]:
    """Everyone in a picture as one group."""
    return [view.with_members(people)]


def parts_of(view: View, people: list[Member], note: Note, loners: bool = False) -> list[View]:
    """Each group that stands together in a picture, from left to right.

    Someone alone is a view too if there is no group, or with `loners`.
    """
    people = sorted(people)
    together = standing_together(np.array([member.box for member in people]), view.extent[0])
    groups = [own for own in together if loners or len(own) > 1] or together
    if alone := len(together) - len(groups):
        note(f"{view.image}: {alone} of its {len(people)} people left out, for standing apart from every group")
    parts = [view.with_members(people[place] for place in own) for own in groups]
    if len(together) == 1:
        return parts
    where = "{} of its {} people, from ({:.0f}, {:.0f}) to ({:.0f}, {:.0f})"
    return [replace(each, part=where.format(len(each), len(people), *each.outline)) for each in parts]


def named_parts_of(view: View, people: list[Member], note: Note) -> list[View]:
    """Nothing says that groups in two pictures are one, so each is named after its picture and its place there."""
    parts = enumerate(parts_of(view, people, note), 1)
    return [replace(part, group=f"{view.image.name}-{number}") for number, part in parts]


def with_people(
    views: Sequence[View],
    detector: Callable[[], PersonDetector],
    known: Known | None,
    grouped: Callable[[View, list[Member]], list[View]],
) -> tuple[list[View], list[str]]:
    """The usable views, verified and with people detected where they had none, and why each other is not usable."""
    skipped: list[str] = []
    views = verify(views, lambda error: skipped.append(str(error)), known)
    bare = [view for view in views if not view.members]
    found = iter(detector().detect(bare) if bare else [])
    usable = []
    for view in views:
        if view.members:
            usable.append(view)
        elif people := next(found):
            try:
                usable += grouped(view, people)
            except InputError as too_many:
                skipped.append(str(too_many))
        elif could_show_people(view.extent):
            skipped.append(f"{view.image}: nobody was found in it")
        else:
            skipped.append(
                f"{view.image}: at {view.extent[0]} x {view.extent[1]} pixels, it is too small to show anyone"
            )
    return usable, skipped
