"""The exceptions that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(Exception):
    """A fault in what the user supplied. The command line prints its message without a traceback."""


class ModelUnavailable(InputError):
    """A pretrained model could not be fetched or built."""


@contextmanager
def loading(model: str) -> Iterator[None]:
    """Turn a failure to fetch or build a pretrained model into advice."""
    try:
        yield
    except (OSError, ValueError) as error:
        raise ModelUnavailable(
            f"the pretrained model {model} cannot be loaded: {str(error).strip().splitlines()[0]}\n"
            "Check its name. On a node with no internet, run `grouprw prepare` first on one that has it."
        ) from None
