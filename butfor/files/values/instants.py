"""Times, as programs and as people write them."""

from contextlib import suppress
from zoneinfo import available_timezones

import polars as pl

from butfor.errors import ButforError
from butfor.files.values.spelling import Spelling, unless
from butfor.times import DAY, SECOND, now

_EPOCH_UNITS = {"s": SECOND, "ms": 1000, "us": 1, "ns": 0.001}
_EARLIEST_EPOCH = 631_152_000 * SECOND  # 1990: a smaller number is likelier 20201115, or days
_ISO = (
    r"^(?<year>\d{4})[-/.](?<month>\d\d?)[-/.](?<day>\d\d?)"
    r"(?:[Tt ]+(?<time>\d\d?:\d\d)(?<seconds>:\d\d(?:[.,]\d+)?)?)?"
    r" ?(?:(?:UTC|GMT)?(?<offset>[+-]\d\d(?::?\d\d)?))? ?\[?(?<zone>[A-Za-z][\w/+-]*)?\]?$"
)
# Abbreviations with one common meaning. CST, IST and BST have several, and are refused.
_ZONE_HOURS = {"Z": 0, "z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3}
_ZONE_HOURS |= {"JST": 9, "EDT": -4, "EST": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}

_USUAL = "%Y-%m-%dT%H:%M:%S%.f%#z", "%Y-%m-%d %H:%M:%S %z", "%Y-%m-%d %H:%M:%S"
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: str(n) for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_WEEKDAY, _DAY = r"^(?i:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?", r"(?<day>\d\d?)(?:st|nd|rd|th|\.)?"
_DATES = (
    _WEEKDAY + _DAY + r"[ /-]?(?<month>[A-Za-z]{3,9})[., /-]*(?<year>\d{4})(?<rest>.*)",
    _WEEKDAY + r"(?<month>[A-Za-z]{3,9})[. /-]+" + _DAY + r"[, /-]+(?<year>\d{4})(?<rest>.*)",
    r"^(?<year>\d{4})[-/. ](?<month>\d\d?|[A-Za-z]{3,9})[-/. ](?<day>\d\d?)(?<rest>.*)",
)
_NUMBERED = r"^(?<first>\d\d?)[-/.](?<second>\d\d?)[-/.](?<year>\d{4})(?<rest>.*)"
_CLOCK = (
    r"^(?:[,T ]+(?:at )?(?<hour>\d\d?)(?<minutes>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r"(?:\s?(?i:(?<half>[ap])\.?m\b\.?))?(?<zone>[^(]*?)(?: \(.*\))?)?$"
)


def instant(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """Microseconds since 1970, up to 2200: the year 21 was meant to be another."""
    cells = cells.str.strip_chars()
    instants = _instant(cells, spelling.time_format)
    if not (spelling.bare or spelling.time_format) and instants.null_count() > cells.null_count():
        instants = instants.fill_null(_iso(_as_iso(cells, spelling.day_first)))
    return unless(instants, ~instants.is_between(0, 84_372 * DAY))


def is_day_first(cells: pl.Series) -> bool | None:
    """Whether dates such as 04/03/2026 start with the day, if some are past the 12th and all those agree."""
    parts = cells.str.strip_chars().str.extract_groups(_NUMBERED).struct.unnest()
    first, second = parts.select((pl.col("first", "second").cast(pl.Int8, strict=False) > 12).any()).row(0)
    return None if first == second else first


def _as_iso(cells: pl.Series, day_first: bool | None) -> pl.Series:
    """From a date with its month's name, or its year last, and from a clock of twelve hours."""
    first, second = pl.col("first"), pl.col("second")
    day, month = (first, second) if day_first else (second, first)
    is_sure = (first.str.zfill(2) == second.str.zfill(2)) | (day_first is not None)
    numbered = cells.str.extract_groups(_NUMBERED).struct.unnest()
    parts = numbered.select(pl.when(is_sure).then(pl.col("year", "rest")), day=day, month=month)
    for pattern in _DATES:
        found = cells.str.extract_groups(pattern).struct.unnest()
        parts = parts.select(pl.coalesce(name, found[name]) for name in parts.columns)

    hour, half = pl.col("hour").cast(pl.Int8, strict=False), pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    time = pl.when(pl.col("rest") == "").then(pl.lit("")).otherwise(pl.format(" {}{}{}", hour, "minutes", "zone"))
    month = pl.col("month").str.to_lowercase().replace(_MONTH_NUMBERS)
    parts = parts.hstack(parts["rest"].str.extract_groups(_CLOCK).struct.unnest())
    return parts.select(pl.format("{}-{}-{}{}", "year", month, "day", time)).to_series()


def _instant(cells: pl.Series, form: str | None) -> pl.Series:
    if form is not None and form not in _EPOCH_UNITS:
        if "%Z" in form:  # Polars would skip the zone
            raise ButforError("--time-format cannot read a zone's name (%Z): give an offset (%z), or ISO times")
        layout = form.replace(".%f", "%.f").replace("%f", "%6f")  # to Polars, %f counts nanoseconds
        try:
            return cells.str.to_datetime(layout, strict=False, time_unit="us").dt.epoch("us")
        except pl.exceptions.PolarsError as error:
            why = str(error).partition("\n")[0]
            raise ButforError(f"--time-format {form!r} cannot be used: {why}") from None
    instants = _epoch(cells, form)
    if form is None and instants.null_count() > cells.null_count():
        instants = instants.fill_null(_iso(cells))
    return instants


def _epoch(cells: pl.Series, unit: str | None) -> pl.Series:
    """Since 1990 no two units overlap, so a number's size gives its unit."""
    # Not 1.43322E+12: a spreadsheet that writes this has already lost the time.
    plain = unless(cells, ~cells.str.contains(r"^-?\d{1,19}([.,]\d+)?$"))
    exact = pl.lit(plain.str.replace(",", ".", literal=True).cast(pl.Decimal(38, 6), strict=False))
    millionths = exact.to_physical()
    low, high = (0, 2**62) if unit else (_EARLIEST_EPOCH, now() + 366 * DAY)
    readings = []
    for size in [_EPOCH_UNITS[unit]] if unit else _EPOCH_UNITS.values():
        micros = (millionths // round(SECOND / size)).cast(pl.Int64, strict=False)
        readings.append(pl.when(micros.is_between(low, high)).then(micros))
    return pl.select(pl.coalesce(readings)).to_series()


def _iso(cells: pl.Series) -> pl.Series:
    for layout in _USUAL if cells.str.contains(r"^\d{4}-").all() else ():  # several times faster
        with suppress(pl.exceptions.InvalidOperationError):
            cells.drop_nulls().head(1).str.to_datetime(layout)  # fails sooner
            return cells.str.to_datetime(layout, time_unit="us").dt.epoch("us")
    parts = cells.str.extract_groups(_ISO).struct.unnest()
    seconds = pl.col("seconds").fill_null(":00").str.replace(",", ".")
    clock = pl.concat_str(pl.col("time").fill_null("00:00"), seconds)
    offset = pl.col("offset").fill_null("Z")
    written = pl.format("{}-{}-{} {}{}", "year", "month", "day", clock, offset)
    moment = written.str.to_datetime("%Y-%m-%d %H:%M:%S%.f%#z", strict=False, time_unit="us")
    zone = pl.when(pl.col("offset").is_null()).then("zone").fill_null("UTC")
    hours = zone.replace_strict(_ZONE_HOURS, default=None, return_dtype=pl.Int64)
    readings = [moment.dt.epoch("us") - hours * 3600 * SECOND]
    if places := {name for name in parts["zone"].drop_nulls().unique() if "/" in name}:
        for name in places & available_timezones():
            local = moment.dt.replace_time_zone(name, ambiguous="null", non_existent="null")
            readings.append(pl.when(zone == name).then(local.dt.epoch("us")))
    return parts.select(pl.coalesce(readings)).to_series()
