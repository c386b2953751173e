"""Attributes of items or users, by column, for filters and for models alike."""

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

from butfor.arrays import Floats, Ints
from butfor.ids import UNKNOWN, hashes

Scalar = str | int | float | bool

MOST_WORDS = 24  # of one attribute, so that a description does not drown the title

# Not 007 or 1e5, nor more digits than a float keeps: those are codes. But 1e-05 is how Python writes one.
_NUMBER = re.compile(r"-?((0|[1-9][0-9]{0,14})(\.[0-9]+)?|\.[0-9]+|[1-9](\.[0-9]+)?e-[0-9]{1,2})")
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|\w+")  # Chinese and Japanese have no spaces, so a sign is a word
_PYTHON_LIST = re.compile(r"""\[(('[^'\\]*'|"[^"\\]*")(, ?|(?=\])))+\]""")


def typed(text: str) -> Scalar:
    """Text as the number or boolean that it plainly is, or else as it stands."""
    if _NUMBER.fullmatch(text):
        return int(text) if text.lstrip("-").isdigit() else float(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def from_cell(cell: str) -> Scalar | list[Scalar] | None:
    """What a file's cell means as an attribute. A list is written as in JSON, or as pandas saves one."""
    if cell.startswith("["):
        with suppress(ValueError, SyntaxError):
            members = ast.literal_eval(cell) if _PYTHON_LIST.fullmatch(cell) else orjson.loads(cell)
            if all(isinstance(member, Scalar) for member in members):
                return list(members)
    return typed(cell) if cell else None


def to_cell(value: Scalar | list[Scalar] | None) -> str | None:
    """The inverse of `from_cell`."""
    if isinstance(value, float):
        return np.format_float_positional(value, trim="0")  # 1e+16 would be read as a code
    return value if value is None or isinstance(value, str) else orjson.dumps(value).decode()


def label(name: str, value: Scalar) -> str:
    """`name=value`: the same for 42, 42.0 and "42", since a CSV file cannot tell them apart."""
    value = typed(value) if isinstance(value, str) else value
    return f"{name}={int(value) if isinstance(value, float) and value.is_integer() else value}"


def words_in(patch: Mapping[str, Any], texts: Container[str]) -> dict[str, list[str] | None]:
    """A patch of attributes as one of their words, in lower case. `texts` names those that have had words so far."""
    return {
        name: list(dict.fromkeys(_WORD.findall(value.casefold())))[:MOST_WORDS] if isinstance(value, str) else None
        for name, value in patch.items()
        if isinstance(value, str) or name in texts
    }


def _number(value: Scalar) -> float:
    value = typed(value) if isinstance(value, str) else value
    return np.nan if isinstance(value, str | bool) else value


@dataclass(frozen=True)
class Attribute:
    """One attribute of all rows. It has an entry for each value that a row has: none if it is missing, several for a
    list."""

    rows: Ints
    codes: Ints  # each entry's place among the distinct values, which are these two:
    distinct_tokens: NDArray[np.uint64]  # hashed labels
    distinct_numbers: Floats  # NaN for other values

    @property
    def tokens(self) -> NDArray[np.uint64]:
        """Each entry's hashed label."""
        return self.distinct_tokens[self.codes]

    @property
    def numbers(self) -> Floats:
        """Each entry's value as a number, or NaN."""
        return self.distinct_numbers[self.codes]

    def of(self, rows: Ints) -> "Attribute":
        """The entries of these rows alone."""
        kept = np.isin(self.rows, rows, kind="table")
        return replace(self, rows=self.rows[kept], codes=self.codes[kept])

    def codes_of(self, row: int) -> Sequence[int]:
        """Those of one row's distinct values."""
        starts, codes = self._by_row
        return codes[starts[row] : starts[row + 1]] if 0 <= row < len(starts) - 1 else ()

    @cached_property
    def _by_row(self) -> tuple[memoryview, memoryview]:
        entries = np.sort(self.rows.astype(np.int64) << 32 | self.codes)
        entries = entries[np.diff(entries, prepend=-1) > 0]
        starts = np.append(0, np.cumsum(np.bincount(entries >> 32)))
        return starts.data, entries.astype(np.int32).data  # indexed much faster than arrays are

    @cached_property
    def only_codes(self) -> memoryview | None:
        """Each row's code or UNKNOWN, and a last UNKNOWN for all further rows. None if any row has several."""
        codes = np.full(self.rows.max(initial=0) + 2, UNKNOWN, np.int32)
        codes[self.rows] = self.codes
        return codes.data if np.count_nonzero(codes != UNKNOWN) == len(self.rows) else None

    def rows_with(self, tokens: NDArray[np.uint64]) -> Ints:
        """The rows that have any of these hashed labels."""
        return self.rows[np.isin(self.distinct_tokens, tokens)[self.codes]]

    def rows_between(self, low: float, high: float) -> Ints:
        """The rows that have a number in this range, ends included."""
        return self.rows[((self.distinct_numbers >= low) & (self.distinct_numbers <= high))[self.codes]]


Attributes = Mapping[str, Attribute]

_NONE = Attribute(np.zeros(0, np.int32), np.zeros(0, np.uint8), hashes([]), np.zeros(0))


def attribute(attributes: Attributes, name: str) -> Attribute:
    """The attribute of that name, which is empty if no row has it."""
    return attributes.get(name, _NONE)


def of_numbers(name: str, numbers: Floats) -> Attribute:
    """From a number for each row, or NaN."""
    rows = np.flatnonzero(~np.isnan(numbers))
    distinct, codes = np.unique(numbers[rows], return_inverse=True)
    return Attribute(rows, codes, hashes(label(name, number) for number in distinct.tolist()), distinct)


def patched(attributes: Attributes, patches: Iterable[tuple[int, Mapping[str, Any]]]) -> Attributes:
    """With each row's named attributes replaced, or removed by None. A row comes at most once."""
    by_name: dict[str, dict[int, Any]] = defaultdict(dict)
    for row, patch in patches:
        for name, value in patch.items():
            by_name[name][row] = value
    changed = {n: _patched(attribute(attributes, n), n, values) for n, values in by_name.items()}
    return {**attributes, **changed}


def _patched(old: Attribute, name: str, values: dict[int, Any]) -> Attribute:
    rows, codes = [], []
    met: dict[tuple[type, Scalar], int] = {}  # by type too, as True equals 1
    for row, value in values.items():
        for member in value if isinstance(value, list) else [] if value is None else [value]:
            rows.append(row)
            codes.append(met.setdefault((type(member), member), len(old.distinct_tokens) + len(met)))
    kept = ~np.isin(old.rows, np.fromiter(values, np.int32), kind="table")
    return _compact(
        np.append(old.rows[kept], np.array(rows, np.int32)),
        np.append(old.codes[kept], np.array(codes, np.int64)),
        np.append(old.distinct_tokens, hashes(label(name, member) for _, member in met)),
        np.append(old.distinct_numbers, [_number(member) for _, member in met]),
    )


def _compact(rows: Ints, codes: Ints, tokens: NDArray[np.uint64], numbers: Floats) -> Attribute:
    """Every worker holds every attribute, so each value that is still in use is kept once."""
    used = np.flatnonzero(np.bincount(codes, minlength=len(tokens)))
    distinct, firsts, places = np.unique(tokens[used], return_index=True, return_inverse=True)
    recoded = np.zeros(len(tokens), np.min_scalar_type(len(distinct)))
    recoded[used], numbers = places, numbers[used[firsts]]
    if np.isnan(numbers).all():
        numbers = np.broadcast_to(np.nan, len(numbers))
    return Attribute(rows, recoded[codes], distinct, numbers)
