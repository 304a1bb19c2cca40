"""The self-contained page of matches."""

import base64
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from jinja2 import Environment, StrictUndefined

from grouprw.data.pictures import encode_picture
from grouprw.report import figures
from grouprw.storage import atomic

if TYPE_CHECKING:
    from grouprw.matching.results import Matches


def _inline(pixels: np.ndarray) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_picture(pixels, quality=80)).decode()


def write_page(path: Path, results: "Matches") -> None:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["inline"] = _inline
    template = environment.from_string(files("grouprw.matching").joinpath("page.html").read_text("utf-8"))
    with atomic(path) as file:
        template.stream(results=results, figures=figures).dump(file, "utf-8", "backslashreplace")
