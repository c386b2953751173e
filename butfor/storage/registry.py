"""Which model versions exist, and which one is active."""

from dataclasses import dataclass

from sqlalchemy import Connection, func, insert, select, update

from butfor.errors import ButforError, NotFoundError
from butfor.model.manifest import Manifest
from butfor.storage.schema import models
from butfor.storage.state import raise_revision, read_state


@dataclass(frozen=True)
class Version:
    version: int
    folder: str
    manifest: Manifest
    replaced: int | None
    pruned: bool
    active: bool


def versions(connection: Connection, only: int | None = None) -> list[Version]:
    active = read_state(connection).active_model
    query = select(models).order_by(models.c.version)
    return [
        Version(number, folder, Manifest.parse(manifest), replaced, pruned, number == active)
        for number, folder, manifest, replaced, pruned in connection.execute(
            query if only is None else query.where(models.c.version == only)
        )
    ]


def find(connection: Connection, version: int | None = None) -> Version:
    """The given version, or else the active one."""
    if version is None:
        version = read_state(connection).active_model
    if version is None:
        raise NotFoundError("no model is active: run `butfor train`, or `butfor models promote`")
    if not 0 < version < 2**31 or not (found := versions(connection, version)):
        raise NotFoundError(f"there is no model version {version}: see `butfor models list`")
    return found[0]


def register(connection: Connection, folder: str, manifest: Manifest) -> int:
    raise_revision(connection)  # for its lock, under which the next number is ours alone
    version = int(connection.scalar(select(func.max(models.c.version))) or 0) + 1
    row = {"version": version, "folder": folder, "manifest": manifest.model_dump_json()}
    connection.execute(insert(models).values(pruned=False, **row))
    return version


def promote(connection: Connection, version: int) -> None:
    raise_revision(connection, rolled_back=False)
    if (active := read_state(connection).active_model) != version:
        connection.execute(update(models).filter_by(version=version).values(replaced=active))
        raise_revision(connection, active_model=version)


def rollback_target(connection: Connection) -> int:
    active = find(connection)
    if active.replaced is None:
        raise ButforError(f"version {active.version} replaced no other, so there is no way back")
    return active.replaced


def roll_back(connection: Connection, version: int) -> None:
    raise_revision(connection, active_model=version, rolled_back=True)
