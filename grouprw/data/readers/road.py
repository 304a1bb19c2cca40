"""Road Group and DukeMTMC Group, which share one schema: each group is a pair of pictures."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from grouprw.data.members import Member
from grouprw.data.view import View
from grouprw.errors import InputError

FILES = ("group_id.json", "person_bounding_box.json", "person_correspondance.json")
MISSING = """no {name} dataset in {root}
Ask its authors for it (see arXiv 2407.14620). Then point --data.root at this tree:
  {name}/group/*.jpg     (or {name}/*.jpg)
  {name}_Annotations/{files}"""


def read_road(root: Path) -> list[View]:
    return _read_pairs(root, "Road_Group", cameras=("A", "B"))


def read_duke(root: Path) -> list[View]:
    return _read_pairs(root, "DukeMTMC_Group", cameras=("", ""))  # eight cameras, which the labels do not name


def _records[T](path: Path, parse: Callable[[dict[str, Any], str], T]) -> list[T]:
    origin, parsed = str(path), []
    try:
        for number, record in enumerate(json.loads(path.read_bytes()), 1):
            origin = f"{path}, record {number}"
            parsed.append(parse(record, origin))
    except KeyError as error:
        raise InputError(f"{origin}: {error} is missing") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{origin}: {error}") from None
    return parsed


def _boxes(record: dict[str, Any], origin: str) -> tuple[str, list[Member]]:
    members = []
    for person in record["pedestrian"]:
        x1, y1, x2, y2 = map(float, person["bbox"])
        members.append(Member((x1, y1, x2, y2), str(person["person id"]), origin))
    return record["image name"], members


def _links(record: dict[str, Any], origin: str) -> tuple[tuple[str, str], list[tuple[str, str]]]:
    first, second = record.get("group_pair") or record["group pair"]
    return (first, second), [(str(pair["person1 id"]), str(pair["person2 id"])) for pair in record["person pairs"]]


def _read_pairs(root: Path, name: str, cameras: tuple[str, str]) -> list[View]:
    pictures = root / name / "group" if (root / name / "group").is_dir() else root / name
    groups_file, boxes_file, links_file = files = [root / f"{name}_Annotations" / file for file in FILES]
    if not pictures.is_dir() or not all(file.is_file() for file in files):
        raise InputError(MISSING.format(name=name, root=root, files=", ".join(FILES)))
    boxes = dict(_records(boxes_file, _boxes))
    # A person id is local to its picture: only a correspondence makes two boxes one person.
    identity = {
        (image, local): f"{images[0]}:{pair[0]}"
        for images, pairs in _records(links_file, _links)
        for pair in pairs
        for image, local in zip(images, pair, strict=True)
    }

    def both_views(record: dict[str, Any], origin: str) -> list[View]:
        views = []
        for image, camera, role in zip(record["image names"], cameras, ("query", "gallery"), strict=True):
            if not boxes.get(image):
                raise InputError(f"{origin}: {boxes_file} has no boxes for {image}")
            members = tuple(member._replace(person=identity.get((image, member.person), "")) for member in boxes[image])
            views.append(View(pictures / image, members, str(record["id"]), camera, role=role))
        return views

    return [view for pair in _records(groups_file, both_views) for view in pair]
