"""The database's list of the archive's files. A file is listed before it is written, and unlisted after it is deleted,
so a process that is killed leaves none that the next does not know of."""

import uuid
from collections.abc import Collection
from typing import NamedTuple

import polars as pl
from sqlalchemy import ColumnElement, Connection, Table, delete, func, insert, select, update

from butfor.database.database import Database
from butfor.log.archive.format import FORMAT, as_archived
from butfor.log.archive.store import ArchiveStore
from butfor.log.tables import BOUNDED, archive_files
from butfor.times import FOREVER, date_of


class File(NamedTuple):
    """One that is published."""

    id: int
    path: str
    rows: int
    least: dict[str, int]  # in each of the BOUNDED columns; and as `earliest`, of all its times


def published(connection: Connection, table: Table, *where: ColumnElement[bool]) -> list[File]:
    """This table's, oldest first."""
    columns = archive_files.c["id", "path", "row_count", *(f"least_{name}" for name in BOUNDED)]
    query = select(*columns).where(archive_files.c.published, archive_files.c.kind == table.name, *where)
    found = connection.execute(query.order_by(archive_files.c.least_timestamp, archive_files.c.id))
    files = [File(id_, path, rows, dict(zip(BOUNDED, least, strict=True))) for id_, path, rows, *least in found]
    for file in files:
        file.least["earliest"] = min(file.least["timestamp"] or 0, file.least["received_at"] or FOREVER)
    return files


def size_of_archive(connection: Connection) -> tuple[int, int]:
    """How many files and rows it has."""
    query = select(func.count(), func.coalesce(func.sum(archive_files.c.row_count), 0)).where(archive_files.c.published)
    files, rows = connection.execute(query).one()
    return files, int(rows)


def check_reachable(connection: Connection) -> bool:
    """Raises unless the newest file is where ARCHIVE_URL says. False if there is none to tell by."""
    newest = select(archive_files.c.path).where(archive_files.c.published).order_by(archive_files.c.id.desc()).limit(1)
    if path := connection.scalar(newest):
        ArchiveStore(connection).read(path, ["timestamp"])
    return path is not None


def write_file(database: Database, table: Table, day: int, rows: pl.DataFrame) -> int:
    """Some of a day's rows, which count for nothing there until `publish`. Returns the file's id."""
    path = f"{table.name}/day={date_of(day)}/{uuid.uuid4().hex}.parquet"
    ends = {"least": pl.min, "greatest": pl.max}
    bounds = {f"{end}_{name}": of(name) for name in BOUNDED if name in rows.columns for end, of in ends.items()}
    listing = {"kind": table.name, "path": path, "format": FORMAT, "row_count": rows.height, "published": False}
    with database.write() as connection:
        statement = insert(archive_files).values(listing | rows.select(**bounds).row(0, named=True))
        file_id: int = connection.execute(statement.returning(archive_files.c.id)).scalar_one()
    ArchiveStore(database.engine).write(path, as_archived(rows))
    return file_id


def publish(connection: Connection, file_ids: Collection[int]) -> None:
    """In the transaction that takes their rows out of the database."""
    connection.execute(update(archive_files).where(archive_files.c.id.in_(file_ids)).values(published=True))


def clear_unpublished(database: Database) -> None:
    """For the holder of the archive's lock. One that is missing stays listed, as long as ARCHIVE_URL might be wrong."""
    with database.read() as connection:
        files = connection.execute(select(*archive_files.c["id", "path"]).where(~archive_files.c.published)).all()
        is_right_place = bool(files) and check_reachable(connection)
    for file_id, path in files:
        if ArchiveStore(database.engine).delete(path) or is_right_place:
            with database.write() as connection:
                connection.execute(delete(archive_files).filter_by(id=file_id))
