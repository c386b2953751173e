"""From text cells to typed columns. Each reader gives null where it cannot be sure of a cell."""

from contextlib import suppress
from dataclasses import dataclass
from zoneinfo import available_timezones

import polars as pl

from butfor.errors import ButforError
from butfor.ids import MAX_ID_LENGTH
from butfor.times import DAY, SECOND, now

_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "t", "1", "1.0", "1,0"), True),
    **dict.fromkeys(("false", "no", "n", "f", "0", "0.0", "0,0"), False),
}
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


@dataclass(frozen=True)
class Spelling:
    """What the file and the flags say about how values are written."""

    delimiter: str | None = None
    time_format: str | None = None
    positive_from: float | None = None


def text(cells: pl.Series, _: Spelling) -> pl.Series:
    """Exactly as it stands, as an id is."""
    bad = (cells.str.len_chars() > MAX_ID_LENGTH) | cells.str.contains("\0", literal=True)
    return _unless(cells, bad)


def word(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """Text without the spaces around it."""
    return text(cells.str.strip_chars(), spelling)


def truth(cells: pl.Series, _: Spelling) -> pl.Series:
    """True or false, in any of the usual spellings."""
    words = cells.str.strip_chars().str.to_lowercase()
    return words.replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)


def source(cells: pl.Series, _: Spelling) -> pl.Series:
    """`control`, `uniform` or `shortlist`."""
    words = cells.str.strip_chars().str.to_lowercase()
    return _unless(words, ~words.is_in(["control", "uniform", "shortlist"]))


def thousands(spelling: Spelling) -> str:
    """The pattern of a number that could be read two ways. 1,234 may be a thousand. Spreadsheets that write decimal
    commas split by semicolons, and then it is 1.234 that may be."""
    return rf"^-?[1-9]\d{{0,2}}[{'.' if spelling.delimiter == ';' else ','}]\d{{3}}$"


def number(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """A finite number, with a decimal point or comma."""
    cells = cells.str.strip_chars()
    if spelling.delimiter == ";" or cells.str.contains(",", literal=True).any():
        cells = _unless(cells, cells.str.contains(thousands(spelling)))
        cells = cells.str.replace(",", ".", literal=True)
    numbers = cells.cast(pl.Float64, strict=False)
    return _unless(numbers, ~numbers.is_between(-1e15, 1e15))


def ordinal(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """A whole number from 1 up."""
    numbers = number(cells, spelling)
    return _unless(numbers, (numbers % 1 != 0) | ~numbers.is_between(1, 2**31 - 1)).cast(pl.Int64)


def probability(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """From 0 to 1."""
    numbers = number(cells, spelling)
    return _unless(numbers, ~numbers.is_between(0, 1))


def propensity(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """A probability above 0."""
    numbers = probability(cells, spelling)
    return _unless(numbers, numbers == 0)


def reward(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """0 or 1: as written, or whether a rating reaches --positive-from."""
    numbers = number(cells, spelling)
    if spelling.positive_from is not None:
        return (numbers >= spelling.positive_from).cast(pl.Int64)
    if numbers.null_count():
        numbers = numbers.fill_null(truth(cells, spelling).cast(pl.Float64))
    return _unless(numbers, ~numbers.is_in([0.0, 1.0])).cast(pl.Int64)


def instant(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """Microseconds since 1970, up to 2200: the year 21 was meant to be another."""
    instants = _instant(cells.str.strip_chars(), spelling.time_format)
    return _unless(instants, ~instants.is_between(0, 84_372 * DAY))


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
    plain = _unless(cells, ~cells.str.contains(r"^-?\d{1,19}([.,]\d+)?$"))
    exact = pl.lit(plain.str.replace(",", ".", literal=True).cast(pl.Decimal(38, 6), strict=False))
    millionths = exact.to_physical()
    low, high = (0, 2**62) if unit else (_EARLIEST_EPOCH, now() + 366 * DAY)
    readings = []
    for size in [_EPOCH_UNITS[unit]] if unit else _EPOCH_UNITS.values():
        micros = (millionths // round(SECOND / size)).cast(pl.Int64, strict=False)
        readings.append(pl.when(micros.is_between(low, high)).then(micros))
    return pl.select(pl.coalesce(readings)).to_series()


def _iso(cells: pl.Series) -> pl.Series:
    with suppress(pl.exceptions.InvalidOperationError):  # the usual form, several times faster
        if cells.str.contains(r"^\d{4}-").all():
            return cells.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f%#z", time_unit="us").dt.epoch("us")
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


def _unless(values: pl.Series, bad: pl.Series) -> pl.Series:
    return pl.select(pl.when(~bad).then(values)).to_series() if bad.any() else values
