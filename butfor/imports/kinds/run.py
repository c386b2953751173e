"""The state that the steps of one import share."""

from dataclasses import dataclass, field
from typing import Any

from butfor.database.database import Database
from butfor.files.reader import FileReader
from butfor.imports.request import ImportRequest
from butfor.imports.staging import StagedRows
from butfor.settings import Settings
from butfor.traffic.popularity import PopularityCounter

SAMPLE_ROWS = 5


@dataclass(kw_only=True)
class ImportRun:
    """One import in progress: its checked rows, and what its steps have found to say so far.

    Attributes:
        rows: The files' good rows.
        notes: The notes and warnings, in order.
        figures: The fields of the `ImportReport` that belong to this kind of file.
        sample: The first rows as they would be stored, for a dry run.
        assumed: What stands in for each column that the files lack, in words, for a dry run.
        summary: What was stored, for a person.
    """

    request: ImportRequest
    settings: Settings
    database: Database
    rows: StagedRows
    notes: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    sample: list[dict[str, Any]] = field(default_factory=list)
    assumed: dict[str, str] = field(default_factory=dict)
    summary: str = ""

    @property
    def reader(self) -> FileReader:
        """The reader that has read the files, which says how they were understood."""
        return self.rows.reader

    def refresh_popularity(self) -> None:
        """Recount and store the list of popular items, as is needed after the log or the aliases have changed."""
        PopularityCounter(self.database, self.settings).refresh()
