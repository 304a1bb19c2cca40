"""From labelled boxes, as any file lists them, to views: one spelling for each id, and each box once."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from grouprw.data.members import Member
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.spreadsheet import as_written

MAX_BOXES, MAX_BYTES = 1_500_000, 190_000_000
"""Of one file of labels."""
SPLITS = {"train": "train", "training": "train", "val": "val", "valid": "val", "validation": "val"}
SPLITS |= {"test": "test", "testing": "test"}
ROLES = {"query": "query", "probe": "query", "gallery": "gallery"}
NEGATIVE = re.compile(r"[-\N{MINUS SIGN}]\d+([.,]\d*)?([eE][+-]?\d+)?")
NOBODY = re.compile(r"[-?\N{EN DASH}\N{EM DASH}]+|unknown|unlabell?ed|#?n/a|<na>", re.I)
WHOLE_AS_FLOAT = re.compile(r"(0|[1-9]\d*)[.,]0*|\d\.\d{6,}[eE]\+\d\d")
ROUNDED = re.compile(r"\d[.,]\d{1,5}E\+\d\d")

type Note = Callable[[str], None]
"""Hears of what a reader leaves out."""


class Rows(NamedTuple):
    """A list for each column, with an entry for each box."""

    origin: list[str]
    image: list[str]
    group: list[str]
    camera: list[str]
    split: list[str]
    role: list[str]
    person: list[str]


def require_within_limits(path: Path, boxes: int = 0) -> None:
    if path.stat().st_size > MAX_BYTES or boxes > MAX_BOXES:
        raise InputError(
            f"{path} is past the limit for a file of labels, which is {MAX_BYTES // 10**6} MB and {MAX_BOXES:,} boxes."
            " A larger dataset needs a reader of your own (data.reader)"
        )


def id_of(field: str, text: str) -> str:
    """What all spellings of one id have in common. It is empty for a box without a label."""
    if not (text.isascii() and text.isprintable()):
        visible = (c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) not in ("Cc", "Cf"))
        text = "".join(visible).strip()
    if NEGATIVE.fullmatch(text) or (field != "group" and NOBODY.fullmatch(text)):
        return ""
    if WHOLE_AS_FLOAT.fullmatch(text) and (number := Decimal(text.replace(",", "."))) == int(number):
        return str(int(number))
    return as_written(text)


def one_spelling(field: str, labels: Sequence[str], origins: Sequence[str]) -> list[str]:
    """The labels, with each id in the shortest spelling that they have for it."""

    def refusal(text: str, cause: str) -> InputError:
        return InputError(f"{origins[labels.index(text)]}: {field} is {text!r}, {cause}")

    shortest: dict[str, str] = {"": ""}
    spelling, folded = {}, dict[str, str]()
    for text in sorted(set(labels), key=lambda text: (len(text), text)):
        if ROUNDED.fullmatch(text):
            raise refusal(text, "a long number that a spreadsheet has rounded; save the column as text")
        spelling[text] = shortest.setdefault(key := id_of(field, text), as_written(text))
        other = folded.setdefault("".join(key.lower().split()), text) if field == "camera" else text
        if spelling[other] != spelling[text]:
            raise refusal(text, f"and {other!r} in {origins[labels.index(other)]}; spell each camera in one way")
    return [spelling[text] for text in labels]


def split_and_role(split: str, role: str, origin: str) -> tuple[str, str]:
    """Person re-identification's datasets write the role in the place of the split."""
    if (split := split.lower()) in ROLES and not role:
        return "test", ROLES[split]
    for field, text, known in (("split", split, SPLITS), ("role", role.lower(), ROLES)):
        if text and text not in known:
            raise InputError(f"{origin}: {field} is {text!r}, not {' or '.join(dict.fromkeys(known.values()))}")
    return SPLITS.get(split, ""), ROLES.get(role.lower(), "")


def each_once(members: Iterable[Member]) -> tuple[Member, ...]:
    """The members of one view, without repeated rows."""
    by_box: dict[tuple[float, ...], Member] = {}
    by_person: dict[str, Member] = {}
    for member in members:
        same_box = by_box.setdefault(member.box, member)
        if not member.person:
            continue
        if same_box.person not in ("", member.person):
            other = f"person {same_box.person!r} in {same_box.origin}"
            raise InputError(f"{member.origin}: this box is person {member.person!r} here, and {other}")
        by_box[member.box] = first = by_person.setdefault(member.person, member)
        if first.box != member.box:
            raise InputError(
                f"{member.origin}: person {member.person!r} has another box of the same view in {first.origin}. Keep"
                " one, or leave person empty for people who are not labelled"
            )
    return tuple(by_box.values())


def locate(folder: Path, name: str) -> str:
    """A picture's path. A Mac stores accents in another Unicode form than the one that people type."""
    name = name.replace("\\", "/")
    path = os.path.normpath(os.path.join(folder, os.path.expanduser(name)))  # noqa: PTH111, PTH118
    if name.isascii():
        return path
    forms = [os.path.normpath(folder / unicodedata.normalize(form, name)) for form in ("NFC", "NFD")]
    return next(filter(os.path.exists, [path, *forms]), path)


def as_views(
    rows: Rows, boxes: Iterable[tuple[float, ...]], extents: Mapping[str, tuple[int, int]] | None = None
) -> list[View]:
    """The rows that share a picture and a group are one view. `extents` are the pictures' stated sizes."""
    groups, cameras, people = (one_spelling(f, getattr(rows, f), rows.origin) for f in ("group", "camera", "person"))
    views: dict[tuple[str, str], tuple[tuple[str, ...], list[Member]]] = {}
    stated: dict[tuple[str, str], tuple[str, str]] = {}
    members = map(Member, boxes, people, rows.origin, strict=True)
    places = zip(rows.split, rows.role, strict=True)
    for member, image, group, camera, key in zip(members, rows.image, groups, cameras, places, strict=True):
        if key not in stated:
            stated[key] = split_and_role(*key, member.origin)
        labels, own = views.setdefault((image, group), (now := (camera, *stated[key]), []))
        if labels != now:
            field, here, there = next(
                each for each in zip(("camera", "split", "role"), now, labels, strict=True) if each[1] != each[2]
            )
            before = f"{there!r} for the same image and group in {own[0].origin}"
            raise InputError(f"{member.origin}: {field} is {here!r}, but {before}")
        own.append(member)
    return [
        View(Path(image), each_once(own), group, camera, split, role, extent=(extents or {}).get(image, (0, 0)))
        for (image, group), ((camera, split, role), own) in views.items()
    ]
