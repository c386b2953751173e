"""A catalogue as one file of arrays, and such files in the database, from which loading starts."""

import io
from dataclasses import fields
from typing import IO, Any

import numpy as np
import orjson
from sqlalchemy import Connection, delete, func, insert, select

from butfor.catalogue.attributes import Attribute
from butfor.catalogue.catalogue import Catalogue
from butfor.database.schema import catalogue_checkpoints as checkpoints
from butfor.ids import Ids

FORMAT = 1  # a checkpoint of any other is passed over, as the changes tell the same
KEPT = 2
_PART_BYTES = 8 << 20
_ARRAYS, _IDS, _COLUMNS = (
    ("listed", "stocked", "blocked", "values", "owners"),
    ("ids", "aliases"),
    ("attributes", "words"),
)


def write_catalogue(catalogue: Catalogue, file: IO[bytes]) -> None:
    """As NumPy's .npz. Attributes go by number, as their names are users' text."""
    parts: dict[str, Any] = {name: getattr(catalogue, name) for name in _IDS}
    for kind in _COLUMNS:
        parts |= {f"{kind}{n}": column for n, column in enumerate(getattr(catalogue, kind).values())}
    arrays = {f"{name}.{each.name}": getattr(part, each.name) for name, part in parts.items() for each in fields(part)}
    arrays |= {name: getattr(catalogue, name) for name in _ARRAYS}
    about = {"revision": catalogue.revision, **{kind: list(getattr(catalogue, kind)) for kind in _COLUMNS}}
    np.savez(file, about=np.frombuffer(orjson.dumps(about), np.uint8), **arrays)


def read_catalogue(file: IO[bytes]) -> Catalogue:
    """The inverse."""
    with np.load(file) as arrays:

        def part(kind: Any, name: str) -> Any:
            return kind(*(arrays[f"{name}.{each.name}"] for each in fields(kind)))

        about = orjson.loads(arrays["about"].tobytes())
        found = {name: arrays[name] for name in _ARRAYS} | {name: part(Ids, name) for name in _IDS}
        for kind in _COLUMNS:
            found[kind] = {name: part(Attribute, f"{kind}{n}") for n, name in enumerate(about[kind])}
        return Catalogue(about["revision"], **found)


def latest_checkpoint(connection: Connection, revision: int | None = None) -> int:
    """The revision of the latest one, or of the latest up to this revision; or 0."""
    query = select(func.max(checkpoints.c.revision)).where(checkpoints.c.format == FORMAT)
    return connection.scalar(query if revision is None else query.where(checkpoints.c.revision <= revision)) or 0


def read_checkpoint(connection: Connection, revision: int) -> Catalogue:
    """One that `latest_checkpoint` has named."""
    file, parts = io.BytesIO(), select(checkpoints.c.content).filter_by(revision=revision).order_by(checkpoints.c.part)
    for part in connection.scalars(parts, execution_options={"yield_per": 1}):
        file.write(part)
    file.seek(0)
    return read_catalogue(file)


def store_checkpoint(connection: Connection, catalogue: Catalogue) -> None:
    """Only the latest few stay."""
    write_catalogue(catalogue, file := io.BytesIO())
    newest = select(checkpoints.c.revision).distinct().order_by(checkpoints.c.revision.desc()).limit(KEPT - 1)
    outdated = checkpoints.c.revision.not_in(newest) | (checkpoints.c.revision == catalogue.revision)
    connection.execute(delete(checkpoints).where(outdated))
    file.seek(0)
    for number, part in enumerate(iter(lambda: file.read(_PART_BYTES), b"")):
        connection.execute(
            insert(checkpoints).values(revision=catalogue.revision, part=number, format=FORMAT, content=part)
        )
