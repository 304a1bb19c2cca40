"""scores.npz: the score of every query against every gallery view, from a test of ours or from another program."""

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np

from grouprw.data.readers.labels import id_of
from grouprw.data.view import View
from grouprw.errors import InputError
from grouprw.evaluation.evaluate import MOST_SCORES

MOST_BYTES = 10 * MOST_SCORES
SIDES = "query", "gallery"


def names_of(views: Sequence[View], root: Path) -> list[str]:
    """The paths of their pictures, from the dataset's folder."""
    folder = root.parent if root.is_file() else root
    return [os.path.relpath(view.image, folder).replace(os.sep, "/") for view in views]


def labels_of(views: Sequence[View], root: Path, prefix: str) -> dict[str, np.ndarray]:
    labels = {"images": names_of(views, root), "groups": [view.group for view in views]}
    return {prefix + name: np.array(values, str) for name, values in labels.items()}


def write_scores(file: IO[bytes], scores: np.ndarray, sides: Sequence[Sequence[View]], root: Path) -> None:
    query, gallery = (labels_of(views, root, f"{side}_") for side, views in zip(SIDES, sides, strict=True))
    np.savez(file, allow_pickle=False, scores=scores, **query, **gallery)


def read_scores(path: Path, sides: Sequence[Sequence[View]]) -> np.ndarray:
    """(Q, G) for these queries and gallery views, in their order. The file may also hold others."""
    arrays = _arrays(path)
    if len(kinds := arrays.keys() & {"scores", "distances"}) != 1:
        held = ", ".join(arrays) or "nothing"
        raise InputError(f"{path} needs one array named scores or distances, and holds {held}")
    table = arrays[kind := kinds.pop()]
    if table.ndim != 2 or table.dtype.kind not in "fiub":
        raise InputError(f"{path}: {kind} has to be a table of numbers, and is {table.dtype} of shape {table.shape}")
    pictures = {_own_parts(view) for views in sides for view in views}
    endings = Counter(own[:length] for own in pictures for length in range(1, len(own) + 1))
    rows, columns = (_places(path, arrays, endings, *each) for each in zip(SIDES, sides, table.shape, strict=True))
    scores = table[np.ix_(rows, columns)].astype(np.result_type(table, np.float32)) * (1 if kind == "scores" else -1)
    if len(missing := np.argwhere(np.isnan(scores))):
        (row, column), count = missing[0], len(missing)
        raise InputError(f"{path}: {count:,} {kind} are not numbers, such as row {rows[row]}, column {columns[column]}")
    return np.nan_to_num(scores, copy=False)


def _arrays(path: Path) -> dict[str, np.ndarray]:
    try:
        with ZipFile(path) as archive:
            size = sum(entry.file_size for entry in archive.infolist())
        if size <= MOST_BYTES:
            with np.load(path, allow_pickle=False) as stored:
                return {name: np.asarray(stored[name]) for name in stored.files}
    except (BadZipFile, ValueError, EOFError, MemoryError, ZlibError) as error:
        raise InputError(
            f"{path} is not an intact file of numpy.savez with arrays of numbers and text: {error}. An array of Python"
            " objects could run code, so convert names with numpy.array(names, str)"
        ) from None
    raise InputError(f"{path} unpacks to more than the limit of {MOST_BYTES // 10**6:,} MB")


def _texts(path: Path, arrays: dict[str, np.ndarray], name: str, count: int) -> list[str]:
    if name not in arrays or arrays[name].shape != (count,):
        found = f"its shape is {arrays[name].shape}" if name in arrays else "there is none"
        raise InputError(f"{path} needs an array {name} with an entry for each of {count:,} views, and {found}")
    return [os.fsdecode(each) if isinstance(each, bytes) else str(each) for each in arrays[name].tolist()]


def _parts(name: str) -> tuple[str, ...]:
    """A path's names, from its last."""
    return PurePosixPath(unicodedata.normalize("NFC", name.strip().replace("\\", "/"))).parts[::-1]


def _own_parts(view: View) -> tuple[str, ...]:
    return _parts(os.path.abspath(view.image))  # noqa: PTH100


def _places(
    path: Path,
    arrays: dict[str, np.ndarray],
    endings: Counter[tuple[str, ...]],
    side: str,
    views: Sequence[View],
    count: int,
) -> list[int]:
    """For each view, the entry whose path ends most like its own. It may have been written on another machine.

    `endings` counts the test's pictures by each end of their paths. An entry may differ only beyond a unique one.
    """
    names = list(map(_parts, _texts(path, arrays, f"{side}_images", count)))
    groups = _texts(path, arrays, f"{side}_groups", count) if f"{side}_groups" in arrays else None
    by_ending, taken = defaultdict[tuple[str, ...], list[int]](list), dict[int, View]()
    for place, name in enumerate(names):
        for length in range(1, len(name) + 1):
            by_ending[name[:length]].append(place)
    for view in views:
        own = _own_parts(view)
        shared = next((own[:n] for n in range(len(own), 0, -1) if own[:n] in by_ending), ())
        found = [place for place in by_ending[shared] if endings[shared] == 1 or names[place] == shared]
        if groups and len(found) > 1:
            found = [place for place in found if id_of("group", groups[place]) == id_of("group", view.group)]
        if not found:
            raise InputError(
                f"{path}: {side}_images has no entry for {view.title}. Is it of this dataset and protocol?"
            )
        if len(found) > 1 or taken.setdefault(found[0], view) is not view:
            rival = f"entry {found[1]}" if len(found) > 1 else taken[found[0]].title
            raise InputError(
                f"{path}: entry {found[0]} of {side}_images fits {view.title}, and so does {rival}. Each view needs one"
                f" entry, with its path from the dataset's folder, and {side}_groups if a picture holds several"
            )
    return list(taken)
