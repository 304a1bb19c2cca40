"""Loading a pretrained model, without waiting in silence for a hub that does not answer."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from huggingface_hub import constants, get_session

from grouprw.errors import ModelUnavailable

PATIENCE = 20
"""Seconds for the hub's first answer. Its own client would try again for minutes."""

# A timeout of a month or more, set to mean no limit, overflows in the hub's client when it opens a connection.
constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, 24 * 3600)


@cache
def _silence(endpoint: str, _period: float) -> str | None:
    """Why the hub cannot be reached, if it cannot. It is asked once in each period."""
    try:
        get_session().head(endpoint, timeout=PATIENCE, follow_redirects=False)
    except Exception as error:  # the hub's releases differ in which HTTP library they raise from
        return f"{endpoint} does not answer ({type(error).__name__})"
    return None


def _has_weights(repository: str) -> bool:
    folder = Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}", "snapshots")
    return any(path.suffix in (".safetensors", ".bin") for path in folder.glob("*/*"))


@cache
def _say_once(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def loading(model: str, repository: str | None) -> Iterator[None]:
    """Around anything that may fetch `model`, from `repository` if it is on the hub. Failures become advice.

    Where the hub does not answer, an earlier download is used.
    """
    offline, silence = constants.HF_HUB_OFFLINE, None
    try:
        if repository and not offline:
            if not (downloaded := _has_weights(repository)):
                _say_once(f"Downloading {repository} from {constants.ENDPOINT}")
            if (silence := _silence(constants.ENDPOINT, time.monotonic() // 300)) and downloaded:
                _say_once(f"{silence}, so the earlier download of {repository} is used")
            constants.HF_HUB_OFFLINE = bool(silence)
        yield
    except (OSError, ValueError) as error:
        raise ModelUnavailable(model, silence or str(error).strip().partition("\n")[0]) from None
    finally:
        constants.HF_HUB_OFFLINE = offline
