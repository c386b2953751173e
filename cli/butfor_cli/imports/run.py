"""The steps that every import takes: open the database, read the file, and report."""

import gc
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from butfor.database.database import FAILURES, Database, describe
from butfor.errors import ButforError
from butfor.files.columns import FileKind
from butfor.files.layout import PLAIN
from butfor.files.reader import FileReader
from butfor.imports.staging import Staged, stage
from butfor.layouts.known import LAYOUTS
from butfor.reports.imports import ImportReport
from butfor.settings import Settings, load_settings
from butfor.traffic.popularity import Popularity
from butfor_cli.imports.job import Job
from butfor_cli.imports.notes import about_any_file
from butfor_cli.imports.telling import tell_dry_run
from butfor_cli.terminal import Bar, print_json, say, warn


@dataclass
class Run:
    """One import, and what there is to say about it so far."""

    job: Job
    settings: Settings
    database: Database
    reader: FileReader
    _stack: ExitStack
    _bar: Bar
    notes: list[str] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)  # the report's fields
    sample: list[dict[str, Any]] = field(default_factory=list)
    assumed: dict[str, str] = field(default_factory=dict)
    text: str = ""  # the result, for a person

    def read(self) -> Staged:
        """Check the whole file."""
        rows = self._stack.enter_context(stage(self.reader, self._bar))
        self.notes += about_any_file(rows)
        self.figures |= {"imported": 0, "rows": rows.rows, "rejected": self.reader.rejected}
        return rows

    def refresh_popularity(self) -> None:
        """After the log or the aliases have changed."""
        Popularity(self.database, self.settings).refresh()


@contextmanager
def running(job: Job, kind: FileKind) -> Iterator[Run]:
    """The block reads the file and, unless this is a dry run, stores it. Then the run is reported."""
    gc.set_threshold(200_000)  # a chunk's rows are many small lists, none of them in a cycle
    settings, reader = load_settings(), FileReader(job.paths, kind, job.options, LAYOUTS)
    with ExitStack() as stack:
        database = _database(settings, stack, dry_run=job.dry_run)
        yield (run := Run(job, settings, database, reader, stack, stack.enter_context(Bar())))
    for note in run.notes:
        warn(note)
    figures = run.figures | {"layout": reader.layout.name if reader.layout else PLAIN, "passed_over": reader.skipped}
    if job.dry_run:
        figures |= {
            "format": reader.form,
            "columns": {name: ", ".join(sources) for name, sources in reader.sources.items()},
            "assumed": run.assumed,
            "attributes" if kind.has_attributes else "ignored": list(reader.others),
            "sample": run.sample,
        }
    report = ImportReport(**figures)
    if job.as_json:
        print_json(report)
    elif job.dry_run:
        tell_dry_run(reader.name, report)
    else:
        say(run.text)


def _database(settings: Settings, stack: ExitStack, *, dry_run: bool) -> Database:
    """A dry run creates none, and works without one: it then compares the file with an empty one in its place."""
    if not dry_run or settings.database_url or (settings.home / "butfor.db").exists():
        try:
            database = stack.enter_context(closing(Database(settings)))
            database.require_current()
        except (ButforError, *FAILURES) as error:
            if not dry_run:
                raise
            warn(f"The file is not compared with what is stored, as the database failed: {describe(error)}")
        else:
            return database
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return stack.enter_context(
        closing(Database.open(settings.model_copy(update={"home": scratch, "database_url": None})))
    )
