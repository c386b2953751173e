"""The place where the archive's files are kept: a folder, or any fsspec URL."""

import io
from collections.abc import Collection
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import polars as pl
from fsspec.implementations.local import LocalFileSystem
from sqlalchemy import Connection, Engine

from butfor.database.file_stores import file_store_errors, open_file_store
from butfor.disk import flush
from butfor.log.archive.format import FORMAT


class ArchiveStore:
    """The storage at the database's ARCHIVE_URL, which reads and writes whole Parquet files by their relative paths.

    A file is replaced in a single step, so a reader gets either the old one or the new. Every failure is raised as a
    ButforError.
    """

    def __init__(self, database: Engine | Connection) -> None:
        url = database.get_execution_options()["archive_url"]
        self._filesystem, self.root = open_file_store(url, "BUTFOR_ARCHIVE_URL")
        self._is_local = isinstance(self._filesystem, LocalFileSystem)

    def read(self, path: str, columns: Collection[str] | None = None) -> pl.DataFrame:
        """Return a file's rows. If `columns` are given, only those are fetched."""
        wanted = None if columns is None else list(columns)
        with self._explaining_failure("read", path):
            if self._is_local:
                with Path(self.root, path).open("rb") as file:
                    return pl.read_parquet(file, columns=wanted)
            self._filesystem.invalidate_cache()  # it holds the file's size, which a rewrite changes
            with self._filesystem.open(f"{self.root}/{path}", cache_type="none") as file:
                return pl.read_parquet(file, columns=wanted, use_pyarrow=True, pyarrow_options={"pre_buffer": True})

    def write(self, path: str, rows: pl.DataFrame) -> None:
        """Write or replace a file, and return once it is safely stored."""
        content = io.BytesIO()
        rows.write_parquet(content, metadata={"butfor_archive_format": str(FORMAT)})
        with self._explaining_failure("write", path):
            if self._is_local:
                _write_locally(Path(self.root, path), content.getvalue())
            else:
                self._filesystem.pipe_file(f"{self.root}/{path}", content.getvalue())

    def delete(self, path: str) -> bool:
        """Delete a file and any half-written copy of it, and return whether the file was there."""
        with self._explaining_failure("delete", path):
            self._filesystem.invalidate_cache()
            was_there = bool(self._filesystem.exists(f"{self.root}/{path}"))
            if was_there:
                self._filesystem.rm_file(f"{self.root}/{path}")
            if self._is_local:
                file = Path(self.root, path)
                _unfinished_path(file).unlink(missing_ok=True)
                with suppress(OSError):  # the day has other files
                    file.parent.rmdir()
        return was_there

    def _explaining_failure(self, verb: str, path: str) -> AbstractContextManager[None]:
        """Return a context that turns any error into a ButforError which names the file and the archive's place."""
        advice = "Every command and replica needs the same BUTFOR_ARCHIVE_URL"
        return file_store_errors(f"{verb} {path} in the archive at {self.root}", advice)


def _write_locally(file: Path, content: bytes) -> None:
    """Write under another name and then rename, flushing the file and the folders that may be new."""
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = _unfinished_path(file)
    unfinished.write_bytes(content)
    flush(unfinished)
    unfinished.replace(file)
    flush(*file.parents[:3])  # the day's folder, the table's and the archive's


def _unfinished_path(file: Path) -> Path:
    """Return where a file lies while it is being written. Other tools pass over such a name."""
    return file.with_name(f".{file.stem}.unfinished")
