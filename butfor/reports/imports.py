"""What an import did, or in a dry run would do."""

from typing import Any

from butfor.reports.report import Report


class TypeTotal(Report):
    """A file's events of one type."""

    count: int
    value: float


class ImportReport(Report):
    """Each kind of file has only some of the fields."""

    imported: int
    rejected: int  # bad rows
    rows: int  # good ones
    layout: str
    passed_over: int = 0  # rows that are no event or item
    skipped: int = 0  # what the file has and the import did not add

    # Of a log. They are the whole file's, whatever was stored already.
    first_time: str | None = None
    last_time: str | None = None
    types: dict[str, TypeTotal] = {}
    net_value: float = 0  # of goal events, less refunds

    # Of items.
    id: int = 0  # of a snapshot, for `imports undo`
    added: int = 0
    changed: int = 0
    withdrawn: int = 0

    # Of a dry run.
    format: str = ""
    columns: dict[str, str] = {}  # where each comes from
    assumed: dict[str, str] = {}  # and what stands in the others
    attributes: list[str] = []
    ignored: list[str] = []
    sample: list[dict[str, Any]] = []
