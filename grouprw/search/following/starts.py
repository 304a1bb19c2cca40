"""When each camera's footage starts, on a clock that they share."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta

from grouprw.errors import InputError

NO_DATE = date(2000, 1, 1)
"""The day of the starts that are only times."""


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


def shown(start: datetime | None, seconds: float) -> str:
    """The time so long after a start, if there is one."""
    if start is None:
        return ""
    moment = start + timedelta(seconds=seconds)
    return (moment.timetz() if start.date() == NO_DATE else moment).isoformat(timespec="seconds")
