"""Attributes of items or users: how their values are read from text, and held by column for filters and models."""

import ast
import re
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from butfor.arrays import Bools, Floats, Ints, ranges, starts_of
from butfor.growing import appended, numbered, sorted_length, spliced
from butfor.ids import UNKNOWN, hashes

Scalar = str | int | float | bool

MOST_WORDS = 24  # that are taken from one attribute, so that a description does not drown the title
_UNTIDY_SHARE = 1 / 16  # a column is compacted once this share of its entries change, or of its values are unsorted

# 007, 1e5 and more digits than a float keeps are codes, not numbers. But 1e-05 is how Python writes a number.
_NUMBER = re.compile(r"-?((0|[1-9][0-9]{0,14})(\.[0-9]+)?|\.[0-9]+|[1-9](\.[0-9]+)?e-[0-9]{1,2})")
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+")
_PYTHON_LIST = re.compile(r"""\[(('[^'\\]*'|"[^"\\]*")(, ?|(?=\])))+\]""")


def parse_scalar(text: str) -> Scalar:
    """Parse text that is plainly a number or a boolean, and return any other text unchanged.

    Codes such as `007` and `1e5` stay text.
    """
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("-").isdigit() else float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def from_cell(cell: str) -> Scalar | list[Scalar] | None:
    """Parse a file's cell into an attribute's value: a number, a boolean, text, a list, or None if it is empty.

    A list may be written as JSON, or as pandas saves one.
    """
    if cell.startswith("["):
        with suppress(ValueError, SyntaxError):
            members = ast.literal_eval(cell) if _PYTHON_LIST.fullmatch(cell) else orjson.loads(cell)
            if all(isinstance(member, Scalar) for member in members):
                return list(members)
    return parse_scalar(cell) if cell else None


def to_cell(value: Scalar | list[Scalar] | None) -> str | None:
    """Format an attribute's value as the text of a file's cell, which `from_cell` reads back. None stays None."""
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")  # 1e+16 would be read back as a code
    if value is None or isinstance(value, str):
        return value
    return orjson.dumps(value).decode()


def label(name: str, value: Scalar) -> str:
    """Return the text `name=value`, by which filters and models know one value of one attribute.

    The label is the same for 42, 42.0 and "42", since a CSV file cannot tell them apart.
    """
    if isinstance(value, str):
        value = parse_scalar(value)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return f"{name}={value}"


def words_in(patch: Mapping[str, Any], texts: Container[str]) -> dict[str, list[str] | None]:
    """Turn a patch of attributes into a patch of their words: each text's first distinct words, in lower case.

    At most MOST_WORDS are taken from each attribute. `texts` names the attributes that have had words so far. If one of
    them gets a value that is not text, it maps to None, which removes its words. Other values that are not text are
    left out.
    """
    words: dict[str, list[str] | None] = {}
    for name, value in patch.items():
        if isinstance(value, str):
            distinct_words = dict.fromkeys(_WORD.findall(value.casefold()))
            words[name] = list(distinct_words)[:MOST_WORDS]
        elif name in texts:
            words[name] = None
    return words


def _as_number(value: Scalar) -> float:
    """Return the value as a number, or NaN if it is a boolean or text that is not a number."""
    if isinstance(value, str):
        value = parse_scalar(value)
    return np.nan if isinstance(value, str | bool) else value


@dataclass(frozen=True)
class AttributeColumn:
    """One attribute of all rows, where a row is an item or a user, as a sparse column.

    There is one entry for each value that a row has: none if the value is missing, and several for a list. An entry
    stores its value as a code, which is the value's place among the attribute's distinct values. A few of those
    may no longer be in use. The fields' names are stored in checkpoints.
    """

    rows: Ints  # each entry's row, in ascending order
    codes: Ints  # each entry's code
    distinct_tokens: NDArray[np.uint64]  # by code: the hash of the value's `label`
    distinct_numbers: Floats  # by code: the value as a number, or NaN

    @property
    def tokens(self) -> NDArray[np.uint64]:
        """The hash of the `name=value` label of each value that a row has, in the order of `rows`."""
        return self.distinct_tokens[self.codes]

    @property
    def numbers(self) -> Floats:
        """Each value that a row has as a number, or NaN if it is not one, in the order of `rows`."""
        return self.distinct_numbers[self.codes]

    def of(self, rows: Ints) -> "AttributeColumn":
        """Return a copy of the attribute that has only the entries of these ascending rows, with the same numbers."""
        return self.where(ranges(*self._spans(rows)))

    def _spans(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return, for each of these rows, where its entries begin in the column's arrays, and where they end."""
        rows = rows.astype(self.rows.dtype)  # or NumPy would convert the whole column
        return self.rows.searchsorted(rows), self.rows.searchsorted(rows, side="right")

    def where(self, wanted: Bools | Ints) -> "AttributeColumn":
        """Return a copy of the attribute that has only the marked or numbered entries, with the same rows and codes."""
        return replace(self, rows=self.rows[wanted], codes=self.codes[wanted])

    def in_order(self) -> "AttributeColumn":
        """Return the attribute with its entries in the order of their rows, which release 0.8.0 did not keep."""
        return self if sorted_length(self.rows) == len(self.rows) else self.where(self.rows.argsort(stable=True))

    def codes_of(self, row: int) -> Sequence[int]:
        """Return the codes of the distinct values that one row has, which is empty if the row has none.

        A code is a value's place among the attribute's distinct values.
        """
        starts, codes = self.codes_by_row
        return codes[starts[row] : starts[row + 1]] if 0 <= row < len(starts) - 1 else ()

    @cached_property
    def codes_by_row(self) -> tuple[memoryview, memoryview]:
        """Where each row's codes start, and all rows' distinct codes end to end."""
        return _gathered(self.codes, by=self.rows)

    def rows_of(self, code: int) -> memoryview:
        """Return the rows that have the value with this code, each once and in ascending order."""
        starts, rows = self._rows_by_code
        return rows[starts[code] : starts[code + 1]]

    def with_sharers(self, rows: Iterable[int]) -> set[int]:
        """Return the given items' rows, and those of all items that have one of their values of this attribute."""
        found = set(rows)
        codes = {code for row in found for code in self.codes_of(row)}
        return found.union(*map(self.rows_of, codes))

    @property
    def row_counts(self) -> Ints:
        """How many rows have each value, by code."""
        starts, _ = self._rows_by_code
        return np.diff(starts)

    @cached_property
    def _rows_by_code(self) -> tuple[memoryview, memoryview]:
        """Where each code's rows start, and all codes' distinct rows end to end."""
        return _gathered(self.rows, by=self.codes, key_count=len(self.distinct_tokens))

    @cached_property
    def only_codes(self) -> memoryview | None:
        """Each row's single code, or None if any row has several values.

        A code is a value's place among the attribute's distinct values. A row with no value has UNKNOWN. One more
        UNKNOWN at the end stands for all further rows.
        """
        codes = np.full(self.rows.max(initial=0) + 2, UNKNOWN, np.int32)
        codes[self.rows] = self.codes
        return codes.data if np.count_nonzero(codes != UNKNOWN) == len(self.rows) else None

    def rows_with(self, tokens: NDArray[np.uint64]) -> Ints:
        """Return the rows that have a value whose `name=value` label hashes to one of the `tokens`, once for each."""
        code_matches = np.isin(self.distinct_tokens, tokens)
        return self.rows.compress(code_matches.take(self.codes))

    def rows_between(self, low: float, high: float) -> Ints:
        """Return the rows that have a number from `low` to `high` inclusive, once for each such number."""
        code_matches = (self.distinct_numbers >= low) & (self.distinct_numbers <= high)
        return self.rows.compress(code_matches.take(self.codes))


def _gathered(members: Ints, *, by: Ints, key_count: int = 0) -> tuple[memoryview, memoryview]:
    """Build a look-up from each key in `by` to the distinct `members` that stand beside it, such as a row's codes.

    The look-up is two arrays: where each key's members start, and the members of all keys end to end.
    """
    # With the key in the high 32 bits and the member in the low ones, one sort orders by both.
    entries = np.sort(by.astype(np.int64) << 32 | members)
    entries = entries[np.diff(entries, prepend=-1) > 0]
    starts = np.append(0, np.cumsum(np.bincount(entries >> 32, minlength=key_count)))
    return starts.data, entries.astype(np.int32).data  # memoryviews are indexed much faster than arrays


def _regathered(
    old: tuple[memoryview, memoryview], keys: Ints, members: Ints, *, by: Ints, key_count: int
) -> tuple[memoryview, memoryview]:
    """Return a copy of a look-up from keys to their members, in which the ascending `keys` have new members.

    `old` and the result have the form that `_gathered` gives. `by` has the key of each of the new `members`.
    """
    old_starts, old_members = map(np.asarray, old)
    new_starts, new_members = map(np.asarray, _gathered(members, by=keys.searchsorted(by), key_count=len(keys)))
    sizes = np.pad(np.diff(old_starts), (0, max(key_count + 1 - len(old_starts), 0)))
    sizes[keys] = np.diff(new_starts)
    firsts, ends = old_starts.take([keys, keys + 1], mode="clip")
    return starts_of(sizes).data, spliced(old_members, firsts, ends, entries=new_members, sizes=sizes[keys]).data


AttributeColumns = Mapping[str, AttributeColumn]  # by name

_EMPTY = AttributeColumn(
    rows=np.zeros(0, np.int32), codes=np.zeros(0, np.uint8), distinct_tokens=hashes([]), distinct_numbers=np.zeros(0)
)


def attribute(attributes: AttributeColumns, name: str) -> AttributeColumn:
    """Return the attribute of that name, or an empty one if no row has it."""
    return attributes.get(name, _EMPTY)


def attribute_from_numbers(name: str, numbers: Floats) -> AttributeColumn:
    """Build a numeric attribute from an array with one number for each row, where NaN means no value."""
    rows = np.flatnonzero(~np.isnan(numbers))
    distinct, codes = np.unique(numbers[rows], return_inverse=True)
    tokens = hashes(label(name, number) for number in distinct.tolist())
    return AttributeColumn(rows=rows, codes=codes, distinct_tokens=tokens, distinct_numbers=distinct)


def patch_attributes(
    attributes: AttributeColumns, patches: Iterable[tuple[int, Mapping[str, Any]]]
) -> AttributeColumns:
    """Return a copy of the attributes with these patches applied, each of which is a row and its new values by name.

    A new value replaces the row's old one, and None removes it. A row may come at most once.
    """
    values_by_name: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, patch in patches:
        for name, value in patch.items():
            values_by_name[name][row] = value
    result = dict(attributes)
    for name, values in values_by_name.items():
        result[name] = _with_values(attribute(attributes, name), name, values)
    return result


def _with_values(old: AttributeColumn, name: str, values_by_row: dict[int, Any]) -> AttributeColumn:
    """Return one attribute in which these rows have these values, in place of their old ones.

    Its entries are copied only if a row before its last gets other values than it had.
    """
    changed_rows = np.array(sorted(values_by_row), np.int32)
    new = _entries_for(old, name, values_by_row)
    old_codes = old.codes.astype(np.promote_types(old.codes.dtype, new.codes.dtype), copy=False)
    present = old.of(changed_rows)
    count = len(present.rows)
    only_adds = (
        np.array_equal(new.rows[:count], present.rows)
        and np.array_equal(new.codes[:count], present.codes)
        and new.rows[count:].min(initial=np.iinfo(np.int32).max) > old.rows[-1:].max(initial=UNKNOWN)
    )
    if only_adds:
        rows = appended(old.rows, new.rows[count:])
        codes = appended(old_codes, new.codes[count:])
    else:
        firsts, ends = old._spans(changed_rows)
        sizes = np.diff(new.rows.searchsorted(changed_rows), append=len(new.rows))
        rows = spliced(old.rows, firsts, ends, entries=new.rows, sizes=sizes)
        codes = spliced(old_codes, firsts, ends, entries=new.codes, sizes=sizes)
    column = replace(new, rows=rows, codes=codes)

    is_large_change = len(changed_rows) > _UNTIDY_SHARE * len(rows)
    is_untidy = sorted_length(new.distinct_tokens) < (1 - _UNTIDY_SHARE) * len(new.distinct_tokens)
    if is_large_change or is_untidy:
        return _compacted(column)
    _inherit_lookups(column, old, changed_rows)
    return column


def _inherit_lookups(column: AttributeColumn, old: AttributeColumn, changed_rows: Ints) -> None:
    """Give a changed column the look-ups between rows and codes that its old version had built, brought up to date.

    Otherwise the next request that needs one would have to sort all of the column's entries.
    """
    new = column.of(changed_rows)
    if "codes_by_row" in vars(old):
        vars(column)["codes_by_row"] = _regathered(
            old.codes_by_row, changed_rows, new.codes, by=new.rows, key_count=changed_rows[-1] + 1
        )
    if "_rows_by_code" in vars(old):
        codes = np.union1d(old.of(changed_rows).codes, new.codes).astype(int)
        starts, all_rows = map(np.asarray, old._rows_by_code)
        firsts, ends = starts.take([codes, codes + 1], mode="clip")
        rows = all_rows[ranges(firsts, ends)]
        is_kept = ~np.isin(rows, changed_rows)
        vars(column)["_rows_by_code"] = _regathered(
            old._rows_by_code,
            codes,
            np.append(rows[is_kept], new.rows),
            by=np.append(codes.repeat(ends - firsts)[is_kept], new.codes),
            key_count=len(column.distinct_tokens),
        )


def _entries_for(old: AttributeColumn, name: str, values_by_row: dict[int, Any]) -> AttributeColumn:
    """Build a column that holds only the given rows' new values, to be joined to the `old` column.

    A value that the old column has keeps its code, and any other value gets a new code after those.
    """
    rows = []
    places = []
    place_of: dict[tuple[type, Scalar], int] = {}  # keyed by type too, since True equals 1
    for row in sorted(values_by_row):
        value = values_by_row[row]
        if value is None:
            continue
        for member in value if isinstance(value, list) else (value,):
            rows.append(row)
            places.append(place_of.setdefault((type(member), member), len(place_of)))
    members = [member for _, member in place_of]
    tokens, codes = numbered(old.distinct_tokens, hashes(label(name, member) for member in members))

    new_places = np.flatnonzero(codes >= len(old.distinct_tokens))
    new_numbers = np.empty(len(tokens) - len(old.distinct_tokens))
    new_numbers[codes[new_places] - len(old.distinct_tokens)] = [_as_number(members[place]) for place in new_places]
    if old.distinct_numbers.strides == (0,) and np.isnan(new_numbers).all():  # as `_compacted` leaves a column of text
        numbers = np.broadcast_to(np.nan, len(tokens))
    else:
        numbers = appended(old.distinct_numbers, new_numbers)
    return AttributeColumn(
        rows=np.array(rows, np.int32),
        codes=codes.astype(np.min_scalar_type(len(tokens)))[places],
        distinct_tokens=tokens,
        distinct_numbers=numbers,
    )


def _compacted(column: AttributeColumn) -> AttributeColumn:
    """Return the attribute with one code for each value that is still in use, in the smallest integer type.

    This saves memory in every worker, since each holds every attribute.
    """
    code_count = len(column.distinct_tokens)
    used_codes = np.flatnonzero(np.bincount(column.codes, minlength=code_count))
    tokens, firsts, new_codes = np.unique(column.distinct_tokens[used_codes], return_index=True, return_inverse=True)
    new_code_of = np.zeros(code_count, np.min_scalar_type(len(tokens)))
    new_code_of[used_codes] = new_codes
    numbers = column.distinct_numbers[used_codes[firsts]]
    if np.isnan(numbers).all():
        numbers = np.broadcast_to(np.nan, len(numbers))  # which takes no memory
    return AttributeColumn(
        rows=column.rows, codes=new_code_of[column.codes], distinct_tokens=tokens, distinct_numbers=numbers
    )
