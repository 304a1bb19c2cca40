"""The base of every config section."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
Side = Annotated[int, Field(ge=16)]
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
