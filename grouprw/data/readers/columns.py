"""What a column of labels holds, under the names that people and labelling tools give it."""

import re
from collections.abc import Sequence
from functools import cache

from grouprw.errors import InputError

LABELS = {
    "image": "image img file path picture photo",
    "group": "group grp gid",
    "camera": "camera cam cid kamera caméra cámara camara",
    "split": "split subset set partition",
    "role": "role",
    "person": "person pid pedestrian ped identity individual subject",
}
EDGES = {
    "x1": "x1 xmin minx xtl left xleft topleftx",
    "y1": "y1 ymin miny ytl top ytop toplefty",
    "x2": "x2 xmax maxx xbr right xright bottomrightx",
    "y2": "y2 ymax maxy ybr bottom ybottom bottomrighty",
    "x0": "x0",
    "y0": "y0",
    "x": "x",
    "y": "y",
    "cx": "cx xc xcenter xcentre centerx centrex",
    "cy": "cy yc ycenter ycentre centery centrey",
    "w": "w width",
    "h": "h height",
}
CORNERS = "x1", "y1", "x2", "y2"
BOXES = (
    CORNERS,
    ("x0", "y0", "x1", "y1"),
    ("x", "y", "w", "h"),
    ("x1", "y1", "w", "h"),
    ("x0", "y0", "w", "h"),
    ("cx", "cy", "w", "h"),
)
"""The first that a header has is read: beside corners, a width and a height are often the picture's."""
FIELDS = {name: field for field, names in (LABELS | EDGES).items() for name in names.split()}
A_NUMBER = "id|ids|uid|uuid|identifier|no|nr|num|number|index|idx|code|key"
A_LABEL = re.compile(
    f"(?:global|data|dataset)?({'|'.join(' '.join(LABELS.values()).split())})(?:name|label|file|path|({A_NUMBER}))*"
)
OF_A_BOX = {"bounding", "box", "bbox", "bb"}
PIXELS = {"px", "pixel", "pixels"}
NEVER_GUESSED = ("camera", "person")
"""Without these a table still gives a result, and a wrong one."""


def words_of(heading: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())


@cache
def _meaning(heading: str) -> tuple[str | None, int]:
    """The field, and how strongly the heading claims it."""
    words = words_of(heading)
    if (whole := "".join(words)) in LABELS:
        return whole, 2
    if whole != "dataset" and (label := A_LABEL.fullmatch(whole)):
        return FIELDS[label[1]], int(FIELDS[label[1]] != "image" or not label[2])  # image_id may be a row's number
    field = FIELDS.get("".join(word for word in words if word not in OF_A_BOX | PIXELS))
    return field if field in EDGES else None, int(bool(OF_A_BOX.intersection(words)))


def field_of(heading: str) -> str | None:
    return _meaning(heading)[0]


def places_of(headings: Sequence[str], where: str) -> dict[str, int]:
    """The place of each field that the headings have."""
    claims: dict[str, list[tuple[int, int]]] = {}
    names = ["".join(words_of(heading)) for heading in headings]
    plain = next((box for box in BOXES if set(box) <= set(names)), None)  # then other edges are of something else
    for place, (field, strength) in enumerate(map(_meaning, headings)):
        if field and (field in LABELS or plain is None or names[place] in plain):
            claims.setdefault(field, []).append((-strength, place))
    for field, (first, *others) in ((field, sorted(each)) for field, each in claims.items()):
        if others and others[0][0] == first[0]:
            both = f"{headings[first[1]].strip()!r} and {headings[others[0][1]].strip()!r}"
            raise InputError(f"{where}: {field} is there twice, as {both}; name only the right one {field}")
    for heading in (heading for heading in headings if not field_of(heading)):
        for field in map(field_of, words_of(heading)):
            if field in NEVER_GUESSED and field not in claims:
                raise InputError(
                    f"{where}: {heading.strip()!r} may or may not say which {field} it is. If it does, name it"
                    f" {field}. If not, add an empty {field} beside it"
                )
    return {field: min(each)[1] for field, each in claims.items()}
