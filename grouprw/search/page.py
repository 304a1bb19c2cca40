"""The self-contained page of matches."""

import base64
from importlib.resources import files
from typing import IO

import numpy as np
from jinja2 import Environment, StrictUndefined

from grouprw.data.decoding import encode_picture
from grouprw.perception.settings import DepthSettings
from grouprw.report import figures
from grouprw.search.ranking import Ranking


def _inline(pixels: np.ndarray) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(encode_picture(pixels, quality=80)).decode()


def write_page(file: IO[bytes], rankings: list[Ranking], skipped: list[str], depth: DepthSettings) -> None:
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters["inline"] = _inline
    template = environment.from_string(files("grouprw.search").joinpath("page.html").read_text("utf-8"))
    page = template.stream(rankings=rankings, skipped=skipped, depth=depth, figures=figures)
    page.dump(file, "utf-8", "backslashreplace")
