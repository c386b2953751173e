"""From what a person names (files, folders, globs or standard input) to chunks of cells."""

import glob
import gzip
import io
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

from butfor.errors import ButforError
from butfor.files.cells import Cells
from butfor.files.formats.delimited import read_delimited
from butfor.files.formats.feed import read_feed
from butfor.files.formats.lines import first_lines, numbered_lines
from butfor.files.formats.records import read_json_array, read_json_lines
from butfor.files.formats.tables import Likeness
from butfor.files.options import ReadOptions

_BOOKKEEPING = "_", ".", "~$"  # start the names of Spark's _SUCCESS and checksums, and of Office's locks
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def files_in(paths: Sequence[Path]) -> list[Path]:
    """Each file once, with those of a folder or a glob in order of name."""
    return list(dict.fromkeys(chain.from_iterable(map(_files_in, paths))))


def _files_in(path: Path) -> list[Path]:
    if path.is_dir():
        inside = (each for each in path.rglob("*") if not any(map(_is_bookkeeping, each.relative_to(path).parts)))
        found = sorted(each for each in inside if each.is_file() and each.stat().st_size)
    elif not path.exists() and glob.has_magic(str(path)):
        matches = map(Path, sorted(glob.glob(str(path), recursive=True)))  # noqa: PTH207
        found = files_in([each for each in matches if not _is_bookkeeping(each.name) and each.stat().st_size])
    else:
        return [path]
    if not found:
        raise ButforError(f"{path}: there is no file to read there")
    return found


def _is_bookkeeping(name: str) -> bool:
    return name.startswith(_BOOKKEEPING) and "=" not in name


def folder_columns(file: Path) -> dict[str, str]:
    """What the `key=value` folders above a file say of all its rows."""
    pairs = (folder.partition("=") for folder in file.parent.parts)
    return {unquote(key): "" if value == _HIVE_NULL else unquote(value) for key, equals, value in pairs if equals}


def read_cells(file: Path, options: ReadOptions, likeness: Likeness) -> Iterator[Cells]:
    """A file's rows, in whichever format its first bytes show. `-` is standard input. Yields at least one chunk."""
    try:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if str(file) == "-" else stack.enter_context(file.open("rb"))
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = stack.enter_context(gzip.open(stream))
            start = stream.peek(1024)
            if start.startswith(b"PAR1"):
                from butfor.files.formats.parquet import read_parquet

                yield from read_parquet(_seekable(stream, stack))
            elif start.startswith(b"PK\x03\x04"):
                from butfor.files.formats.workbook import read_workbook

                yield from read_workbook(_seekable(stream, stack), likeness, options.header, options.sheet)
            elif re.match(rb"(?:\xef\xbb\xbf)?\s*<(?:\?xml|!|[\w:]+[\s>]\s*[<\w])", start):
                yield from read_feed(stream)
            else:
                text = stack.enter_context(io.TextIOWrapper(stream, options.encoding, newline=""))
                yield from _read_text(text, options, likeness)
    except UnicodeError:
        raise ButforError(
            f"it is not {options.encoding.removesuffix('-sig')} text: save it as xlsx or as CSV in UTF-8, "
            "or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise ButforError(getattr(error, "strerror", None) or str(error)) from None


def _read_text(text: IO[str], options: ReadOptions, likeness: Likeness) -> Iterator[Cells]:
    lines = numbered_lines(text)
    first = first_lines(lines)
    start = "".join(line for _, line in first).lstrip()
    if re.match(r"\[\s*\{", start):
        return read_json_array(chain(first, lines))
    if start.startswith("{"):
        return read_json_lines(chain(first, lines))
    return read_delimited(first, lines, likeness, options.header)


def _seekable(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Parquet and xlsx are read from their ends."""
    if isinstance(stream, io.BufferedReader) and stream.seekable():
        return stream
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    return copy
