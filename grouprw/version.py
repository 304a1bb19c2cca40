"""Which code is running."""

from functools import cache
from importlib.metadata import version
from pathlib import Path

from grouprw.storage import digest, file_digest


@cache
def code_version() -> str:
    """The release and a digest of the source, which tells edited copies apart, committed or not."""
    source = [file_digest(path) for path in sorted(Path(__file__).parent.rglob("*.py"))]
    return f"{version('grouprw')}+{digest(source)[:8]}"
