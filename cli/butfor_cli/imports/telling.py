"""A dry run's report, for a person."""

from itertools import chain

import orjson

from butfor.reports.imports import ImportReport
from butfor_cli.terminal import say, table

SAMPLE_ROWS = 5
_SHOWN_ROWS, _SHOWN_COLUMNS, _SHOWN_CHARACTERS = 3, 200, 36


def money(value: float) -> str:
    """To the cent, so that it can be checked against the books."""
    return f"{value:,.2f}"


def tell_dry_run(name: str, report: ImportReport) -> None:
    """Each column as it would be stored, and then the totals."""
    say(f"{name}: {report.format}; {report.rows:,} good rows, {report.rejected:,} bad. Nothing was stored.\n")
    sample = report.sample[:_SHOWN_ROWS]
    stored = [name for name in dict.fromkeys(chain.from_iterable(report.sample or [report.columns])) if name != "line"]
    origins = report.columns | {name: f"assumed: {what}" for name, what in report.assumed.items()}
    rows = [[name, origins.get(name, ""), *(_cell(row.get(name)) for row in sample)] for name in stored]
    rows += ([f"({name})", origin] for name, origin in origins.items() if name not in stored)
    table(["column", "from", *(f"line {row['line']}" for row in sample)], rows[:_SHOWN_COLUMNS])
    if report.first_time:
        say(f"\nFrom {report.first_time} to {report.last_time}.")
    if report.types:
        say()
        totals = [[type_, each.count, money(each.value)] for type_, each in report.types.items()]
        table(["type", "events", "value"], totals[:_SHOWN_COLUMNS])
        say(f"\nNet value, of goal events less refunds: {money(report.net_value)}")
    if counts := [
        f"{getattr(report, n):,} {n}" for n in ("added", "changed", "withdrawn") if n in report.model_fields_set
    ]:
        say(f"\nItems: {', '.join(counts)}.")


def _cell(value: object) -> str | None:
    if value is None:
        return None
    text = " ".join(value.splitlines()) if isinstance(value, str) else orjson.dumps(value).decode()
    return text if len(text) <= _SHOWN_CHARACTERS else text[: _SHOWN_CHARACTERS - 1] + "…"
