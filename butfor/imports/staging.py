"""An import's first pass, which checks the whole file before the database is touched."""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl

from butfor.database.chunks import rows_to_write
from butfor.database.database import Database
from butfor.files.reader import FileReader

Progress = Callable[[str, int, int | None], None]  # the step, how much is done, and out of what


class Staged:
    """Checked rows, waiting on disk, since standard input cannot be read twice."""

    def __init__(self, reader: FileReader, frames: Iterable[pl.DataFrame], file: IO[bytes], progress: Progress) -> None:
        self.reader, self.progress, self.rows = reader, progress, 0
        self._file, self._extents = file, list[tuple[int, int]]()
        self._distinct: dict[str, pl.Series] = {}
        for frame in frames:
            content = frame.write_ipc(None, compression="lz4").getvalue()
            self._extents.append((file.seek(0, 2), file.write(content)))
            self.rows += frame.height

    def restaged(self, frames: Iterable[pl.DataFrame]) -> "Staged":
        """Other rows, made from these, waiting beside them."""
        return Staged(self.reader, frames, self._file, self.progress)

    def frames(self, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        """The rows, or only some of their columns, as they were read."""
        for start, size in self._extents:
            self._file.seek(start)
            yield pl.read_ipc(self._file.read(size), columns=columns)

    def chunks(self, database: Database) -> Iterator[pl.DataFrame]:
        """The rows, in pieces that are each as large as one transaction on this database should be."""
        done, frames = 0, self.frames()
        waiting = next(frames)
        while done < self.rows:
            size = min(rows_to_write(database, done), self.rows - done)
            while waiting.height < size:
                waiting = pl.concat([waiting, next(frames)])
            yield waiting.head(size)
            waiting = waiting.slice(size)
            self.progress("writing", done := done + size, self.rows)

    def grouped(self, column: str) -> Iterator[pl.DataFrame]:
        """As `frames`, but with all the rows that have one value of a column in one frame. Only those that wait for
        the rest of their group are held meanwhile, which in a sorted file are few."""
        key = pl.col(column).hash().alias("key")
        met = (
            f.drop_nulls().select(key.unique(), last=pl.lit(n, pl.UInt32)) for n, f in enumerate(self.frames([column]))
        )
        keys = pl.concat(met).sort("key")
        spanning = keys.filter(pl.col("key") == pl.col("key").shift()).select("key")
        lasts = keys.join(spanning, on="key", how="semi").group_by("key").max()
        del keys
        waiting: list[pl.DataFrame] = []
        for number, frame in enumerate(self.frames()):
            rows = pl.concat([*waiting, frame], rechunk=True)
            goes_on = key.is_in(lasts.filter(pl.col("last") > number)["key"].implode())
            waiting = [rows.filter(goes_on)]
            yield rows.filter(~goes_on)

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
def stage(reader: FileReader, progress: Progress = lambda *_: None) -> Iterator[Staged]:
    """Read and check a whole file, and keep its rows for the block. Their temporary file has no name, so that nothing
    is left of it however the process ends."""

    def frames() -> Iterator[pl.DataFrame]:
        done = 0
        for frame in reader:
            yield frame
            progress("reading", done := done + frame.height, None)

    with tempfile.TemporaryFile() as file:
        yield Staged(reader, frames(), file, progress)
