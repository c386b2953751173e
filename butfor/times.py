"""Instants and durations, which are whole microseconds (since 1970, UTC) everywhere inside."""

import re
import time
from datetime import UTC, date, datetime, timedelta

from butfor.errors import ButforError

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
NEVER = -(2**63)  # before every instant
FOREVER = 2**63 - 1  # after every instant

_UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def now() -> int:
    """Return the present instant, in microseconds since 1970."""
    return time.time_ns() // 1000


def from_datetime(moment: datetime) -> int:
    """Convert a datetime to microseconds since 1970. One with no time zone is taken as UTC."""
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def rfc3339(instant: int) -> str:
    """Format microseconds since 1970 as RFC 3339 text in UTC, such as `2026-01-05T10:00:00Z`."""
    return (_EPOCH + timedelta(microseconds=instant)).isoformat().replace("+00:00", "Z")


def date_of(instant: int) -> date:
    """Return the UTC date of an instant that is given in microseconds since 1970."""
    return (_EPOCH + timedelta(microseconds=instant)).date()


def parse_duration(text: str) -> int:
    """Convert text such as `15m` or `7d` to microseconds. Raise ButforError if it is no such duration."""
    match = re.fullmatch(r"([1-9][0-9]{0,4})([smhd])", text.strip())
    if not match:
        raise ButforError(f"{text!r} is not a duration: write one such as 30s, 15m, 1h or 7d")
    return int(match[1]) * _UNITS[match[2]]


def format_duration(duration: int) -> str:
    """Format microseconds as text such as `15m`, in the largest unit that gives a whole number."""
    unit = next((unit for unit, size in _UNITS.items() if duration % size == 0), "s")
    return f"{duration // _UNITS[unit]}{unit}"
