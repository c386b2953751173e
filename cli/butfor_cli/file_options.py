"""The flags that say how to read a file."""

import codecs
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from butfor.files.reader import ReadOptions

File = Annotated[Path, typer.Argument(help="A path, or - for standard input.")]
Columns = Annotated[
    list[str] | None, typer.Option("--column", metavar="NAME=HEADER", help="Read NAME from this header; repeatable.")
]
Header = Annotated[str | None, typer.Option(metavar="A,B,…", help="The columns of a file with no header.")]
TimeFormat = Annotated[str | None, typer.Option(help="Such as '%d/%m/%Y %H:%M', or s, ms, us or ns since 1970.")]
Encoding = Annotated[str, typer.Option(help="Such as cp1252 or utf-16.")]
PositiveFrom = Annotated[float | None, typer.Option(help="A rating of at least this is reward 1.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Show how the file is understood; store nothing.")]
SkipBadRows = Annotated[bool, typer.Option("--skip-bad-rows", help="Leave bad rows out instead of refusing.")]


def read_options(
    columns: list[str] | None = None,
    header: str | None = None,
    encoding: str = "utf-8",
    time_format: str | None = None,
    positive_from: float | None = None,
    skip_bad_rows: bool = False,
) -> "ReadOptions":
    from butfor.files.reader import ReadOptions

    if any("=" not in column for column in columns or ()):
        raise typer.BadParameter("write NAME=HEADER, as in user_id=visitorid", param_hint="--column")
    if positive_from is not None and not math.isfinite(positive_from):
        raise typer.BadParameter("must be a number", param_hint="--positive-from")
    try:
        "".encode(encoding)
    except LookupError:
        raise typer.BadParameter(f"{encoding!r} is not a text encoding", param_hint="--encoding") from None
    return ReadOptions(
        {name: found for name, _, found in (column.partition("=") for column in columns or ())},
        header.split(",") if header else None,
        "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding,
        time_format,
        positive_from,
        skip_bad_rows,
    )
