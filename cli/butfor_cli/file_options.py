"""The flags that say how to read a file."""

import codecs
import inspect
import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from butfor.files.options import ReadOptions

Command = Callable[..., None]

File = Annotated[Path, typer.Argument(help="A path, or - for standard input.")]
Files = Annotated[list[Path], typer.Argument(metavar="FILE", help="A file, a folder, a glob, or - for standard input.")]
PositiveFrom = Annotated[float | None, typer.Option(help="A rating of at least this is reward 1.")]


def _options(
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=HEADER", help="Read NAME from this header or dotted path; repeatable."),
    ] = None,
    header: Annotated[str | None, typer.Option(metavar="A,B,…", help="The columns of a file with no header.")] = None,
    encoding: Annotated[str, typer.Option(help="Such as cp1252 or utf-16.")] = "utf-8",
    time_format: Annotated[
        str | None, typer.Option(help="Such as '%d/%m/%Y %H:%M', or s, ms, us or ns since 1970.")
    ] = None,
    positive_from: PositiveFrom = None,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Leave bad rows out instead of refusing.")
    ] = False,
    layout: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="LAYOUT",
            help="shopify, woocommerce, magento, merchant, ga4, segment, personalize, gorse, or plain for none. "
            "By default the columns tell.",
        ),
    ] = None,
    sheet: Annotated[str | None, typer.Option(help="Of a workbook, if several could be meant.")] = None,
    decimal: Annotated[
        Literal["point", "comma"] | None, typer.Option(help="The decimal mark, for numbers such as 1,250.")
    ] = None,
    integer_ids: Annotated[bool, typer.Option("--integer-ids", help="Read an id such as 17850.0 as 17850.")] = False,
    lists: Annotated[
        list[str] | None, typer.Option("--list", metavar="COLUMN", help="Split it at commas or bars; repeatable.")
    ] = None,
) -> ReadOptions:
    if any("=" not in each for each in column or ()):
        raise typer.BadParameter("write NAME=HEADER, as in user_id=visitorid", param_hint="--column")
    if positive_from is not None and not math.isfinite(positive_from):
        raise typer.BadParameter("must be a number", param_hint="--positive-from")
    try:
        "".encode(encoding)
    except LookupError:
        raise typer.BadParameter(f"{encoding!r} is not a text encoding", param_hint="--encoding") from None
    return ReadOptions(
        {name: found for name, _, found in (each.partition("=") for each in column or ())},
        header.split(",") if header else None,
        "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding,
        time_format,
        positive_from,
        skip_bad_rows,
        layout and layout.lower(),
        sheet,
        decimal,
        integer_ids,
        lists or (),
    )


def reads_a_file(*more: str) -> Callable[[Command], Command]:
    """Gives a command the flags above that any file may need, and `more` of them, as its `options`."""
    names = "column", "header", "encoding", "sheet", "decimal", "integer_ids", *more
    flags = [inspect.signature(_options).parameters[name] for name in names]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def run(**given: Any) -> None:
            command(options=_options(**{flag.name: given.pop(flag.name) for flag in flags}), **given)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
        vars(run)["__signature__"] = inspect.Signature([*own, *flags])
        return run

    return decorate
