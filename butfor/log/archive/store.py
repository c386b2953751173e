"""Where the archive's files are: a folder, or any fsspec URL."""

import io
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import fsspec
import polars as pl
from fsspec.implementations.local import LocalFileSystem
from sqlalchemy import Connection, Engine

from butfor.disk import flush
from butfor.errors import ButforError
from butfor.log.archive.format import FORMAT


class ArchiveStore:
    """Reads and writes whole files. One is replaced in a single step, so a reader has the old one or the new."""

    def __init__(self, database: Engine | Connection) -> None:
        try:
            self._fs, self.root = fsspec.url_to_fs(database.get_execution_options()["archive_url"])
        except (ImportError, ValueError) as error:
            raise ButforError(f"BUTFOR_ARCHIVE_URL: {error} (s3:// needs butfor's `s3` extra)") from None
        self._is_local = isinstance(self._fs, LocalFileSystem)

    def read(self, path: str, columns: Collection[str] | None = None) -> pl.DataFrame:
        """Only these columns are fetched."""
        wanted = None if columns is None else list(columns)
        with self._reaching("read", path):
            if self._is_local:
                with Path(self.root, path).open("rb") as file:
                    return pl.read_parquet(file, columns=wanted)
            self._fs.invalidate_cache()  # of the file's size, which a rewrite changes
            with self._fs.open(f"{self.root}/{path}", cache_type="none") as file:
                return pl.read_parquet(file, columns=wanted, use_pyarrow=True, pyarrow_options={"pre_buffer": True})

    def write(self, path: str, rows: pl.DataFrame) -> None:
        """Durably."""
        rows.write_parquet(content := io.BytesIO(), metadata={"butfor_archive_format": str(FORMAT)})
        with self._reaching("write", path):
            if self._is_local:
                self._write_locally(Path(self.root, path), content.getvalue())
            else:
                self._fs.pipe_file(f"{self.root}/{path}", content.getvalue())

    def delete(self, path: str) -> bool:
        """With any half-written copy. Returns whether it was there."""
        with self._reaching("delete", path):
            self._fs.invalidate_cache()
            if was_there := bool(self._fs.exists(f"{self.root}/{path}")):
                self._fs.rm_file(f"{self.root}/{path}")
            if self._is_local:
                _unfinished(file := Path(self.root, path)).unlink(missing_ok=True)
                with suppress(OSError):  # the day has other files
                    file.parent.rmdir()
        return was_there

    def _write_locally(self, file: Path, content: bytes) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        _unfinished(file).write_bytes(content)
        flush(_unfinished(file))
        _unfinished(file).replace(file)
        flush(*file.parents[:3])

    @contextmanager
    def _reaching(self, verb: str, path: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each of fsspec's back ends raises its own kinds
            raise ButforError(
                f"cannot {verb} {path} in the archive at {self.root}: {error!r}. Every command and replica needs the "
                "same BUTFOR_ARCHIVE_URL"
            ) from error


def _unfinished(file: Path) -> Path:
    return file.with_name(f".{file.stem}.unfinished")  # which other tools pass over
