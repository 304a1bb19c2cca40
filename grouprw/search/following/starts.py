"""When each camera's footage starts, on a clock that they share."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from grouprw.errors import InputError

NO_DATE = date(1900, 7, 1)
"""The day of the starts that are only times, which another time zone can move."""


def starts_of(given: Sequence[str | datetime | time]) -> list[datetime]:
    """In the time zone of the first, if they have one."""
    read = [_read(each) if isinstance(each, str) else each for each in given]
    if len({(isinstance(each, datetime), each.tzinfo is None) for each in read}) > 1:
        raise InputError("the starts cannot be compared: give a date in all or in none, and a time zone in all or none")
    starts = [each if isinstance(each, datetime) else datetime.combine(NO_DATE, each) for each in read]
    return [each.astimezone(starts[0].tzinfo) if each.tzinfo else each for each in starts]


def _read(text: str) -> datetime | time:
    for kind in (datetime, time) if ":" in text else ():
        with suppress(ValueError):
            return kind.fromisoformat(text.strip())
    raise InputError(f"the start {text!r} is not a time such as 09:30:00 or 2027-01-31T09:30:00")


def is_dated(start: datetime | None) -> bool:
    return start is not None and start.year != NO_DATE.year


def shown(start: datetime | None, seconds: float) -> str:
    """The time so long after a start, if there is one."""
    if start is None:
        return ""
    moment = start + timedelta(seconds=seconds)
    return (moment if is_dated(start) else moment.timetz()).isoformat(timespec="seconds")
