"""Numbers and times as the pages write them. Times are in UTC."""

from collections.abc import Callable
from datetime import date, datetime

from markupsafe import Markup

from butfor.times import DAY, HOUR, MINUTE, SECOND, from_datetime, now, parse_duration, rfc3339

Instant = int | str  # in microseconds, or in RFC 3339
NONE = "–"
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}


def number(value: float | None, places: int = 0, sign: str = "") -> str:
    """With its thousands marked, and a real minus."""
    return NONE if value is None else f"{value:{sign}z,.{places}f}".replace("-", "−")


def percent(share: float | None, places: int = 1, sign: str = "") -> str:
    """From a share of 1."""
    return NONE if share is None else f"{number(100 * share, places, sign)}%"


def share(of_one: float) -> str:
    """One that somebody chose, with no more places than it needs."""
    return f"{100 * of_one:.4g}%"


def money(amount: float | None, currency: str | None, places: int = 0, sign: str = "") -> str:
    """With the currency, if one is set."""
    return number(amount, places, sign) + (f"\N{NO-BREAK SPACE}{currency}" if currency and amount is not None else "")


def counted(count: int, noun: str, plural: str = "") -> str:
    """Such as `3 lists`."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def day(at: Instant | date) -> str:
    """Such as `5 Jan 2026`."""
    on = at if isinstance(at, date) else _moment(at)
    return f"{on.day} {on:%b %Y}"


def minute(at: Instant) -> str:
    """The day and the time."""
    return f"{day(at)}, {_moment(at):%H:%M} UTC"


def second(at: Instant) -> str:
    """The same, to the second."""
    return f"{day(at)}, {_moment(at):%H:%M:%S} UTC"


def period(start: Instant, end: Instant) -> str:
    """By its days, or by the clock if it lies within one."""
    if day(start) != day(end):
        return f"from {day(start)} to {day(end)}"
    if minute(start) == minute(end):
        return f"on {minute(start)}"
    return f"on {day(start)}, {_moment(start):%H:%M} to {_moment(end):%H:%M} UTC"


def span(length: int | str) -> str:
    """A duration that somebody chose, such as `7d`, in words."""
    length = parse_duration(length) if isinstance(length, str) else length
    unit = next((unit for unit, size in _UNITS.items() if length % size == 0), "second")
    return counted(length // _UNITS[unit], unit)


def ago(at: Instant) -> str:
    """Roughly."""
    age = now() - from_datetime(_moment(at))
    unit = next((unit for unit, size in _UNITS.items() if age >= 2 * size), None)
    return f"{counted(age // _UNITS[unit], unit)} ago" if unit else "just now"


def sentence(text: str) -> str:
    """With a capital and a full stop."""
    return capital(text) + "." * (not text.endswith((".", "?")))


def capital(text: str) -> str:
    """butfor's own name has none."""
    return text if text.startswith("butfor") else text[:1].upper() + text[1:]


def with_code(text: str) -> Markup:
    """A message as HTML, with what stands in backticks as code."""
    parts = enumerate(text.split("`"))
    return Markup().join(Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in parts)


def _moment(at: Instant) -> datetime:
    return datetime.fromisoformat(at if isinstance(at, str) else rfc3339(at))


_ALL: tuple[Callable[..., str], ...] = (
    *(number, percent, share, money, counted),
    *(day, minute, second, period, span, ago, sentence, capital, with_code),
)
FILTERS = {each.__name__: each for each in _ALL}
