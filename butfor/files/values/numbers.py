"""Numbers, as programs and as people write them."""

import polars as pl

from butfor.files.values.spelling import Spelling, unless
from butfor.files.values.words import truth

DASHES = ["-", "–", "—", "--"]  # a spreadsheet's way to show no number
CURRENCY_SIGN = r"[A-Z]{0,3}\p{Sc}"

_CURRENCY = rf"(?:{CURRENCY_SIGN}|[A-Z]{{3}}|kr\.?|zł|Kč|Ft|lei|Fr\.|Rs\.?)"
_DRESSED = (
    rf"^'?(?<open>\()?(?<sign>[-−+])?\s*{_CURRENCY}?\s*(?<inner_sign>[-−])?"
    rf"(?<digits>[.,]?\d(?:[\d.,'’\s]*\d)?)\s*{_CURRENCY}?(?<close>\))?$"
)
_SPACED = r"[1-9]\d{0,2}(?:['’\s]\d{3})+"
_WITH_DECIMAL = {
    "point": rf"^(?:\d*|{_SPACED}|[1-9]\d{{0,2}}(?:,\d{{3}})+|[1-9]\d?(?:,\d\d)+,\d{{3}})(?:\.\d+)?$",
    "comma": rf"^(?:\d*|{_SPACED}|[1-9]\d{{0,2}}(?:\.\d{{3}})+)(?:,\d+)?$",
}


def thousands(spelling: Spelling) -> str:
    """The pattern of a number that could be read two ways. 1,234 may be a thousand. Spreadsheets that write decimal
    commas split by semicolons, and then it is 1.234 that may be."""
    return rf"^-?[1-9]\d{{0,2}}[{'.' if spelling.delimiter == ';' else ','}]\d{{3}}$"


def number(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """A finite number that has only one reading. It may have a currency, and marks between its thousands."""
    cells = cells.str.strip_chars()
    if spelling.decimal:
        numbers = _dressed(cells, spelling.decimal).fill_null(_exponential(cells))
    else:
        numbers = _bare(cells, spelling)
        if not spelling.bare and numbers.null_count() > cells.null_count():
            numbers = _either(cells, numbers, usual="comma" if spelling.delimiter == ";" else "point")
    return unless(numbers, ~numbers.is_between(-1e15, 1e15))


def _bare(cells: pl.Series, spelling: Spelling) -> pl.Series:
    if spelling.delimiter == ";" or cells.str.contains(",", literal=True).any():
        cells = unless(cells, cells.str.contains(thousands(spelling)))
        cells = cells.str.replace(",", ".", literal=True)
    return cells.cast(pl.Float64, strict=False)


def _exponential(cells: pl.Series) -> pl.Series:
    return unless(cells, ~cells.str.contains(r"\d[eE]")).str.replace(",", ".").cast(pl.Float64, strict=False)


def _either(cells: pl.Series, bare: pl.Series, usual: str) -> pl.Series:
    """The one reading that a cell has. A bare 1.250 has the `usual` one, unless others have the other decimal mark."""
    readings = {mark: _dressed(cells, mark) for mark in _WITH_DECIMAL}
    expected, other = readings.pop(usual), readings.popitem()[1]
    has_two = (expected != other).fill_null(False)
    is_mixed = (expected.is_null() & other.is_not_null()).any()
    return unless(bare, has_two & is_mixed).fill_null(unless(expected.fill_null(other), has_two))


def _dressed(cells: pl.Series, decimal: str) -> pl.Series:
    """In accounts, brackets make a number negative."""
    parts, digits = cells.str.extract_groups(_DRESSED).struct.unnest(), pl.col("digits")
    plain = digits.str.replace_all(r"[^\d.]" if decimal == "point" else r"[^\d,]", "").str.replace(",", ".")
    is_negative = pl.coalesce("open", "inner_sign", "sign", pl.lit("+")) != "+"
    is_sound = digits.str.contains(_WITH_DECIMAL[decimal]) & (pl.col("open").is_null() == pl.col("close").is_null())
    size = plain.cast(pl.Float64, strict=False)
    return parts.select(pl.when(is_sound).then(pl.when(is_negative).then(-size).otherwise(size))).to_series()


def ordinal(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """A whole number from 1 up."""
    numbers = number(cells, spelling)
    return unless(numbers, (numbers % 1 != 0) | ~numbers.is_between(1, 2**31 - 1)).cast(pl.Int64)


def probability(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """From 0 to 1."""
    numbers = number(cells, spelling)
    return unless(numbers, ~numbers.is_between(0, 1))


def propensity(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """A probability above 0."""
    numbers = probability(cells, spelling)
    return unless(numbers, numbers == 0)


def reward(cells: pl.Series, spelling: Spelling) -> pl.Series:
    """0 or 1: as written, or whether a rating reaches --positive-from."""
    numbers = number(cells, spelling)
    if spelling.positive_from is not None:
        return (numbers >= spelling.positive_from).cast(pl.Int64)
    if numbers.null_count():
        numbers = numbers.fill_null(truth(cells, spelling).cast(pl.Float64))
    return unless(numbers, ~numbers.is_in([0.0, 1.0])).cast(pl.Int64)
