"""What a person can say about how their file is to be read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class ReadOptions:
    """The flags of a command that reads a file."""

    columns: Mapping[str, str] = field(default_factory=dict)  # the header or path to read each from
    header: Sequence[str] | None = None  # for a file that has none
    encoding: str = "utf-8-sig"
    time_format: str | None = None
    positive_from: float | None = None
    skip_bad_rows: bool = False
    layout: str | None = None  # its name, or "plain"; by default the headers tell
    sheet: str | None = None
    decimal: str | None = None  # "point" or "comma"
    integer_ids: bool = False
    lists: Sequence[str] = ()  # headers whose cells are split at commas or bars
