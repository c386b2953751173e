"""What is legal in a file, but may not be what the person meant."""

from collections.abc import Iterator

import polars as pl

from butfor.files.reader import ATTRIBUTE
from butfor.imports.staging import Staged
from butfor.log.event import is_of
from butfor.log.person import MAX_LINKS
from butfor.settings import Settings

_DRESSED_NUMBER = r"^[$€£¥]\s?\d|^\d[\d.,\s]*(?:[$€£¥%]|[A-Z]{3}|kg|cm)$|^\+\d{1,6}$|^\d[\d.]*[,\s][\d.,\s]*\d$"
_RETYPED_ID = r"^\d+\.0$|^\d\.\d+[eE]\+\d+$"
_TOTAL = r"(?i)^(?:grand )?(?:total|sum)s?:?$"


def surprises(kind: str, staged: Staged, settings: Settings, source: str | None, type_: str) -> Iterator[str]:
    """A warning for each thing in the file that the person should look at."""
    reader = staged.reader
    if reader.rejected:
        heading = f"Left out {reader.rejected:,} bad rows, the first of them:"
        yield "\n  ".join([heading, *reader.faults])
        if not reader.kind.has_attributes:
            yield "Undo this import before loading a repaired file, or its good rows count twice."
    if reader.others and not reader.kind.has_attributes:
        yield f"Ignored the columns {', '.join(reader.others)}."
    found = {n: h for n, h in reader.columns.items() if n not in reader.options.columns}
    if guessed := [f"{header} as {name}" for name, header in found.items() if header != name]:
        yield f"Read {', '.join(guessed)}."
    yield from _in_ids(staged)
    if {"user_id", "anonymous_id"} <= reader.columns.keys():
        yield from _in_links(staged)
    if source and "source" in reader.columns:
        yield "The file has a source column, so --source holds only where that is empty."
    if kind == "events" and staged.rows:
        yield from _in_events(staged, settings, type_)
    if reader.kind.has_attributes:
        yield from _in_records(staged)


def _in_ids(staged: Staged) -> Iterator[str]:
    for name in sorted(staged.reader.columns.keys() & {"user_id", "anonymous_id", "item_id"}):
        ids = staged.distinct(name)
        for id_ in ids.filter(ids.str.contains("^ | $")).head(1):
            yield f"Ids are kept exactly, so the spaces in {name} {id_!r} are part of it."
        for id_ in ids.filter(ids.str.contains(_RETYPED_ID)).head(1):
            yield f"Ids are kept exactly, but {name} {id_!r} looks like one that a program has saved as a number."


def _in_links(staged: Staged) -> Iterator[str]:
    pairs = pl.concat(frame.drop_nulls().unique() for frame in staged.frames(["user_id", "anonymous_id"])).unique()
    for user_id, count in pairs["user_id"].value_counts(sort=True).head(1).rows():
        if count > MAX_LINKS:
            yield (
                f"The user {user_id!r} has {count:,} anonymous ids, and only {MAX_LINKS} are linked. "
                "If that is how the file marks a guest, leave the cell empty."
            )


def _in_events(staged: Staged, settings: Settings, type_: str) -> Iterator[str]:
    types = set(staged.distinct("type")) or {type_}
    if not any(is_of(each, settings.reward_events) for each in types):
        yield (
            f"None of these events' types ({', '.join(sorted(types)[:10])}) is in BUTFOR_REWARD_EVENTS "
            f"({','.join(settings.reward_events)}), so they count as history, but reward no impression."
        )
    upward = pl.col("type").fill_null(type_).str.contains("(?i)refund|return") & (pl.col("value") > 0)
    if any(frame.filter(upward).height for frame in staged.frames(["type", "value"])):
        yield "Some refunds or returns have a positive value. Only a negative one lowers revenue."


def _in_records(staged: Staged) -> Iterator[str]:
    notes = {}
    for frame in staged.frames():
        ids = frame.to_series()
        for id_ in ids.filter(ids.str.contains(_TOTAL)).head(1):
            notes[ids.name] = f"The row {id_!r} is read as an id. If it sums the others, remove it."
        for cells in frame.select(pl.col(f"^{ATTRIBUTE}.*$")):
            for cell in cells.filter(cells.str.contains(_DRESSED_NUMBER)).head(1):
                name = cells.name.removeprefix(ATTRIBUTE)
                notes[cells.name] = (
                    f"In {name}, {cell!r} is read as text, so no filter by range passes it. Write numbers as 1234.5."
                )
            for cell in cells.filter(cells.str.contains(r"^\[.*' '.*\]$")).head(1):
                notes[cells.name] = f'{cell!r} is read as one text. Write a list as ["a", "b"].'
    yield from notes.values()
