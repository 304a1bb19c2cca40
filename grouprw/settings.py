"""The base of every config section."""

import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from grouprw.storage import is_text, user_path


def _recordable(path: object) -> object:
    if not isinstance(path, str | os.PathLike):
        return path
    if not is_text(os.fspath(user_path(path).absolute())):
        raise ValueError("a folder on this path has a name that is not UTF-8, and cannot be recorded; rename it")
    return user_path(path)


Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=16)]
UserPath = Annotated[Path, BeforeValidator(_recordable)]
ModelName = Annotated[str, AfterValidator(os.path.expanduser)]
"""A hub name or a folder."""
UNSET: Any = Field(None, exclude_if=lambda value: value is None)
"""The default of a key that is written down, and becomes part of a run's identity, only when it is given."""


class Settings(BaseModel):
    """Typed, frozen plain data that refuses unknown keys. A field's docstring is its help text."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )


class Component(Settings):
    """A class and the arguments to build it with, written as Lightning's configs write them."""

    class_path: str
    init_args: dict[str, Any] = Field(default_factory=dict)
