"""CUHK-SYSU Group."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from grouprw.data.members import Member
from grouprw.data.view import View
from grouprw.errors import InputError

FILES = {"cuhk_train.pkl": ("train", ""), "cuhk_test.pkl": ("test", ""), "cuhk_gallery.pkl": ("test", "gallery")}
MISSING = """no CSG dataset in {root}
Get the pictures from the authors of CUHK-SYSU (github.com/ShuangLI59/person_search) and the labels from
github.com/daodaofr/group_reid, folder data/. Then point --data.root at this tree:
  Image/SSM/s1.jpg ...                                            (or images/)
  GReID_label/cuhk_train.pkl, cuhk_test.pkl, cuhk_gallery.pkl     (or beside the pictures' folder)"""


class _ArraysOnly(pickle.Unpickler):
    """Builds lists, text, numbers and numpy arrays, and calls nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        makers = {
            "ndarray": np.ndarray,
            "dtype": _plain_dtype,
            "_reconstruct": np.empty(0).__reduce__()[0],
            "scalar": np.int8(0).__reduce__()[0],
        }
        if module.split(".")[0] != "numpy" or name not in makers:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and a label file may only hold arrays")
        return makers[name]


def _plain_dtype(*arguments: Any) -> np.dtype:
    dtype = np.dtype(*arguments)
    if dtype.kind not in "iufU":
        raise pickle.UnpicklingError(f"it holds an array of {dtype}, not of numbers or text")
    return dtype


def read_csg(root: Path) -> list[View]:
    pictures = next((folder for folder in (root / "Image" / "SSM", root / "images") if folder.is_dir()), None)
    places = (root / "GReID_label", root, root / "Image")
    labels = next((folder for folder in places if all((folder / name).is_file() for name in FILES)), None)
    if pictures is None or labels is None:
        raise InputError(MISSING.format(root=root))
    return [view for name, (split, role) in FILES.items() for view in _read_file(labels / name, pictures, split, role)]


def _read_file(path: Path, pictures: Path, split: str, role: str) -> list[View]:
    views: list[View] = []
    try:
        with path.open("rb") as file:
            records = zip(*_ArraysOnly(file).load(), strict=True)
        for number, (name, group, people, boxes) in enumerate(records, 1):
            origin = f"{path}, record {number}"
            members = tuple(
                Member((x, y, x + w, y + h), "" if str(person) == "-1" else str(person), origin)
                for person, (x, y, w, h) in zip(people, np.array(boxes, float).tolist(), strict=True)
            )
            if not members:
                raise InputError(f"{origin}: no boxes")
            views.append(View(pictures / str(name), members, str(group), split=split, role=role))
    except (pickle.UnpicklingError, EOFError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a CSG label file (after {len(views)} good records): {error}") from None
    return views
