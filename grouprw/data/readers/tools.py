"""COCO JSON and CVAT XML, as labelling tools export them. Group, person and camera are attributes."""

import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np

from grouprw.data.readers.boxes import require_pixels
from grouprw.data.readers.columns import LABELS, field_of, places_of, words_of
from grouprw.data.readers.labels import SPLITS, Note, Rows, as_views, locate, require_within_limits
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.storage import read_text

PEOPLE = {"person", "persons", "people", "pedestrian", "pedestrians", "human", "member"}
"""Labels under which a box is one person."""
GEOMETRY = {"id", "image_id", "category_id", "bbox", "area", "segmentation", "iscrowd", "width", "height", "file_name"}


class _Box(NamedTuple):
    origin: str
    picture: str
    extent: tuple[int, int]
    subset: str
    """The tool's name for the part of the dataset, which may be a split's."""
    label: str
    corners: tuple[float, ...]
    attributes: dict[str, Any]
    """Those of the picture, and over them the box's own."""


def _coco(path: Path) -> Iterator[_Box]:
    from pycocotools.coco import COCO

    def attributes(entry: Mapping[str, Any]) -> dict[str, Any]:
        found = {key: entry[key] for key in entry.keys() - GEOMETRY}
        for key in ("extra", "metadata", "attributes"):  # where different tools keep them
            found |= found.pop(key, None) or {}
        return found

    coco, origin = COCO(), str(path)
    subset = path.stem.rpartition("_")[2] if path.parent.name == "annotations" else path.absolute().parent.name
    try:
        coco.dataset = json.loads(read_text(path))
        with redirect_stdout(io.StringIO()):
            coco.createIndex()
        if len(coco.imgs) < len(coco.dataset["images"]):
            raise InputError(f"{path}: two of its images have the same id")
        for number, entry in enumerate(coco.dataset["annotations"], 1):
            origin = f"{path}, annotation {number}"
            image, (x, y, w, h) = coco.imgs[entry["image_id"]], map(float, entry["bbox"])
            label = "crowd" if entry.get("iscrowd") else str(coco.cats[entry["category_id"]]["name"])
            picture = str(image["file_name"]), (int(image.get("width") or 0), int(image.get("height") or 0))
            yield _Box(origin, *picture, subset, label, (x, y, x + w, y + h), attributes(image) | attributes(entry))
    except KeyError as error:
        raise InputError(f"{origin}: {error} is missing from this COCO file") from None
    except (AssertionError, AttributeError, OverflowError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"{origin}: this is not COCO JSON with a bbox of x y w h: {error}") from None


def _cvat(path: Path) -> Iterator[_Box]:
    from globox import Annotation
    from globox.errors import ParsingError

    def attributes(nodes: Sequence[ElementTree.Element]) -> dict[str, Any]:
        return {each.get("name", ""): each.text for node in nodes for each in node.findall("attribute")}

    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not valid XML: {error}") from None
    if root.find("image") is None:
        raise InputError(f"{path} has no <image> elements; export it from CVAT as `CVAT for images 1.1`")
    # CVAT's own grouping of shapes starts its numbers again in each job.
    named = {field_of(each.get("name", "")) for each in root.iter("attribute")}
    grouped = "group" not in named and len(root.findall(".//segment")) <= 1
    for image in root.findall("image"):
        origin, shared = f"{path}, image {image.get('name')!r}", attributes([image, *image.findall("tag")])
        try:
            parsed = Annotation.from_cvat(image)
        except ParsingError, AssertionError:
            raise InputError(f"{origin}: it needs a name, a width and a height, and boxes with a label") from None
        for number, (box, node) in enumerate(zip(parsed.boxes, image.iter("box"), strict=True), 1):
            own = {name: node.get(name) for name in ("rotation", *["group_id"] * grouped) if name in node.attrib}
            picture = parsed.image_id, parsed.image_size, image.get("subset", "")
            yield _Box(f"{origin}, box {number}", *picture, box.label, box.ltrb, shared | own | attributes([node]))


PARSERS = {".json": _coco, ".xml": _cvat}


def read_tool_files(paths: Sequence[Path], note: Note) -> list[View]:
    """Several files are one dataset, as tools write one for each subset."""
    rows, corners, extents = Rows([], [], [], [], [], [], []), [], {}
    for path in paths:
        require_within_limits(path)
        boxes = list(PARSERS[path.suffix.lower()](path))
        require_within_limits(path, len(boxes))
        folders: dict[str, Path] = {}
        for box, labels in _labelled(_people(boxes, path, note), path, note):
            if box.subset not in folders:
                folders[box.subset] = _pictures_folder(path, box)
            labels["image"] = locate(folders[box.subset], box.picture)
            labels["split"] = labels["split"] or SPLITS.get(box.subset.lower().rstrip("0123456789"), "")
            for column, cell in zip(rows, (box.origin, *labels.values()), strict=True):
                column.append(cell)
            corners.append(box.corners)
            extents[labels["image"]] = box.extent
    if not corners:
        raise InputError(f"{paths[0]} has no boxes")
    require_pixels(np.array(corners), paths[0], rows)
    if set(rows.split) in ({"train"}, {"val"}):  # a tool's name for a dataset that nobody has split
        rows = rows._replace(split=[""] * len(corners))
    return as_views(rows, corners, extents)


def _people(boxes: list[_Box], path: Path, note: Note) -> list[_Box]:
    counts = Counter(box.label for box in boxes)
    kept = {label for label in counts if label.lower() in PEOPLE} or set(counts)
    if len(kept) > 1 and not all(label.lower() in PEOPLE for label in kept):
        raise InputError(f"{path}: its boxes are labelled {', '.join(map(repr, counts))}; label the people `person`")
    if others := [f"{count:,} of {label!r}" for label, count in counts.items() if label not in kept]:
        note(f"{path}: boxes that are not people are left out: {', '.join(others)}")
    return [box for box in boxes if box.label in kept]


def _labelled(boxes: list[_Box], path: Path, note: Note) -> Iterator[tuple[_Box, dict[str, str]]]:
    """The boxes that have a group, each with its labels."""
    names = sorted({name for box in boxes for name in box.attributes})
    own = [name for name in names if not {"file", "path", "url"}.intersection(words_of(name))]
    fields = {field: own[place] for field, place in places_of(own, str(path)).items() if field in LABELS}
    alone = 0
    for box in boxes:
        if not re.fullmatch(r"0?\.?0*", _text(box.attributes.get("rotation"))):
            raise InputError(f"{box.origin}: the box is rotated, and only upright boxes can be read")
        labels = {field: _text(box.attributes.get(fields.get(field, ""))) for field in LABELS}
        alone += not labels["group"]
        if labels["group"]:
            yield box, labels
    if boxes and alone == len(boxes):
        raise InputError(
            f"{path}: no box has a group. Give each person an attribute named group, with the same value wherever that"
            f" group appears, and if you can, person and camera. Its attributes are: {', '.join(names) or 'none'}"
        )
    if alone:
        note(f"{path}: {alone:,} people have no group, and are left out")
    if boxes and (missing := [field for field in ("person", "camera") if field not in fields]):
        note(f"{path} has no attribute named {' or '.join(missing)}")
    if unused := [name for name in names if name not in fields.values()]:
        note(f"{path}: unused attributes: {', '.join(map(repr, unused))}")


def _text(value: object) -> str:
    return "" if value in (None, "__undefined__") else str(value).strip()


def _pictures_folder(path: Path, box: _Box) -> Path:
    """Pictures lie beside the file or beside its folder, in images/, or in a folder for their subset."""
    places = [base / inner for base in (path.parent, path.parent / "..") for inner in ("", "images")]
    folders = [place / subset for place in places for subset in (box.subset, "")]
    return next((folder for folder in folders if Path(locate(folder, box.picture)).is_file()), path.parent)
