"""The further columns of a file of items or users. They are held cell by cell, so an empty one costs nothing."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import polars as pl

from butfor.errors import ButforError
from butfor.files.cells import CLASHING, Cells
from butfor.files.headers import untyped
from butfor.files.values import numbers
from butfor.files.values.spelling import Spelling

_PLAIN_NUMBER = r"^-?\d*\.?\d+$"
_SURELY_DRESSED = rf"{numbers.CURRENCY_SIGN}|\d,\d{{3}}\.\d|\d[.'’\s]\d{{3}},\d"
_OF_MONEY = r"(?i)price|cost|amount|value|spen[dt]|revenue"  # elsewhere, 10 PCS is no price and 8,10 no fraction


def attribute_name(header: str) -> str:
    """The name under which a column is stored."""
    return untyped(header).removeprefix(CLASHING).strip()


def read_attributes(
    cells: Cells, headers: Sequence[str], spelling: Spelling
) -> tuple[pl.DataFrame, list[tuple[int, str]]]:
    """For each row, the `names` and `cells` of those that it states, with numbers written plainly; and the faults."""
    names = dict(zip(headers, map(attribute_name, headers), strict=True))
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        rivals = ", ".join(header for header in headers if names[header] == twice[0])
        raise ButforError(f"the columns {rivals} name one attribute")
    stated = cells.stated(headers).with_columns(pl.col("cell").str.strip_chars())
    faults = list(_unsure(stated, cells.lines, spelling))
    stated = _undressed(stated, spelling)
    if spelling.delimiter == ";" and spelling.decimal != "point":
        stated = stated.with_columns(pl.col("cell").str.replace(r"^(-?\d+),(\d+)$", "$1.$2"))
    name = pl.col("header").replace_strict(names, return_dtype=pl.String) if names else pl.col("header")
    by_row = stated.with_columns(name=name).group_by("place").agg(names="name", cells="cell")
    rows = pl.select(place=pl.int_range(len(cells.lines), dtype=pl.UInt32))
    return rows.join(by_row, on="place", how="left", maintain_order="left").drop("place"), faults


def _unsure(stated: pl.DataFrame, lines: pl.Series, spelling: Spelling) -> Iterator[tuple[int, str]]:
    if spelling.delimiter == ";" and not spelling.decimal:
        for place, header, cell in stated.filter(pl.col("cell").str.contains(numbers.thousands(spelling))).rows():
            cure = "say --decimal point or --decimal comma"
            yield lines[place], f", column {header}: the dot in {cell!r} may mark thousands or decimals: {cure}"


def _undressed(stated: pl.DataFrame, spelling: Spelling) -> pl.DataFrame:
    """In a column of numbers, $1,250.50 is one too, and a dash is none. A column of text stays as it is."""
    cell, header = pl.col("cell"), pl.col("header")
    is_dash, is_plain = cell.is_in(numbers.DASHES), cell.str.contains(_PLAIN_NUMBER)
    is_odd = ~is_plain | ((spelling.decimal == "comma") & cell.str.contains(".", literal=True))
    of_money = [name for name in stated["header"].unique() if re.search(_OF_MONEY, name)]
    is_sure = cell.str.contains(_SURELY_DRESSED) | header.is_in(of_money)
    if spelling.decimal:
        is_sure |= cell.str.contains(r"^-?[\d.,]+$")
    suspects = stated.filter(is_dash | is_sure).filter(is_odd, cell != "")["header"].unique()
    looks_like_one = cell.str.contains(r"^\D{0,6}\d[\d.,'’\s]*\D{0,6}$")
    is_of_numbers = (is_dash | looks_like_one | (cell == "")).all() & looks_like_one.any()
    columns = stated.filter(header.is_in(suspects.implode())).group_by("header").agg(wanted=is_of_numbers)

    def undressed(column: pl.DataFrame) -> pl.DataFrame:
        read = numbers.number(column["cell"], replace(spelling, bare=False)).alias("read")
        written = pl.lit(read).cast(pl.String).str.strip_suffix(".0")
        plain = (
            pl.when(is_dash & pl.lit(read).is_not_null().any()).then(pl.lit("")).when(is_odd & is_sure).then(written)
        )
        return column.with_columns(cell=pl.coalesce(plain, cell))

    is_wanted = header.is_in(columns.filter("wanted")["header"].implode())
    return pl.concat([stated.filter(~is_wanted), *map(undressed, stated.filter(is_wanted).partition_by("header"))])
