"""A text's lines, none of them past the limit."""

from collections.abc import Iterator
from functools import partial
from typing import IO

from butfor.errors import ButforError
from butfor.files.cells import MAX_ROW, TOO_LONG
from butfor.files.formats.tables import HEADER_LINES

Lines = Iterator[tuple[int, str]]  # each with its number


def numbered_lines(text: IO[str]) -> Lines:
    """A line that is too long is refused without being read to its end."""
    for numbered in enumerate(iter(partial(text.readline, MAX_ROW + 3), ""), 1):
        if len(numbered[1]) > MAX_ROW and len(numbered[1].rstrip("\r\n")) > MAX_ROW:
            raise ButforError(f"line {numbered[0]} {TOO_LONG}")
        yield numbered


def first_lines(lines: Lines) -> list[tuple[int, str]]:
    """As many as it takes to tell the format and find a header."""
    first, size = [], 0
    for number, line in lines:
        first.append((number, line))
        if (size := size + len(line)) > MAX_ROW or number == HEADER_LINES:
            break
    return first
