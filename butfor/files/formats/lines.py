"""Reading a text's lines with their numbers, and refusing any that is too long."""

from collections.abc import Iterator
from functools import partial
from typing import IO

from butfor.errors import ButforError
from butfor.files.cells import MAX_ROW, TOO_LONG
from butfor.files.formats.tables import HEADER_LINES

MAX_READ = MAX_ROW + 3  # characters: room for a line's "\r\n", and one more to show that it is too long

NumberedLine = tuple[int, str]


def numbered_lines(text: IO[str]) -> Iterator[NumberedLine]:
    """Yield each line of a text as its number, from 1, and its content with the line ending.

    Raises:
        ButforError: A line is longer than MAX_ROW. It is refused without being read to its end.
    """
    read_line = partial(text.readline, MAX_READ)
    for number, line in enumerate(iter(read_line, ""), 1):
        if len(line) > MAX_ROW and len(line.rstrip("\r\n")) > MAX_ROW:
            raise ButforError(f"line {number} {TOO_LONG}")
        yield number, line


def take_first_lines(lines: Iterator[NumberedLine]) -> list[NumberedLine]:
    """Consume and return as many of a text's first lines as it takes to tell its format and find its header."""
    first_lines = []
    characters = 0
    for number, line in lines:
        first_lines.append((number, line))
        characters += len(line)
        if characters > MAX_ROW or number == HEADER_LINES:
            break
    return first_lines
