"""An import's first pass, which checks the whole file before the database is touched."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from butfor.database.chunks import WRITE_ROWS
from butfor.files.reader import Reader

Progress = Callable[[str, int, int | None], None]  # the step, how much is done, and out of what


@dataclass
class Staged:
    """Checked rows, waiting on disk, since standard input cannot be read twice."""

    reader: Reader
    files: list[Path]
    rows: int
    progress: Progress
    _distinct: dict[str, pl.Series] = field(default_factory=dict)

    def frames(self, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        """The rows, or only some of their columns, as they were read."""
        for file in self.files:
            yield pl.read_ipc(file.read_bytes(), columns=columns)

    def chunks(self) -> Iterator[pl.DataFrame]:
        """The rows, in pieces that are each small enough for one short transaction."""
        done = 0
        for frame in self.frames():
            for chunk in frame.iter_slices(WRITE_ROWS):
                yield chunk
                self.progress("writing", done := done + chunk.height, self.rows)

    def distinct(self, column: str) -> pl.Series:
        """A column's distinct values, sorted."""
        if column not in self._distinct:
            self._distinct[column] = self._find_distinct(column)
        return self._distinct[column]

    def _find_distinct(self, column: str) -> pl.Series:
        found = pl.Series(column, dtype=pl.String)
        for frame in self.frames([column]):
            found.append(frame[column].unique())
            if found.n_chunks() > 20:
                found = found.unique().rechunk()
        return found.drop_nulls().unique().sort()


@contextmanager
def stage(reader: Reader, progress: Progress) -> Iterator[Staged]:
    """Read and check a whole file, and keep its rows in a temporary folder for the block."""
    with tempfile.TemporaryDirectory(prefix="butfor-import-") as folder:
        staged = Staged(reader, [], 0, progress)
        for frame in reader:
            staged.files.append(Path(folder, f"{len(staged.files)}.arrow"))
            frame.write_ipc(staged.files[-1], compression="lz4")
            staged.rows += frame.height
            progress("reading", staged.rows, None)
        yield staged
