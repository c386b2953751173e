"""Which model versions exist, and which one is active."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, func, insert, select, update

from butfor.database.audit import record
from butfor.database.schema import models
from butfor.database.state import raise_revision, read_state
from butfor.errors import ButforError, NotFoundError
from butfor.model.manifest import Manifest
from butfor.reports.versions import VersionSummary
from butfor.times import rfc3339


@dataclass(frozen=True)
class Version:
    """One row of the registry. `replaced` is the version that was active when this one was promoted."""

    version: int
    folder: str
    manifest: Manifest
    replaced: int | None
    pruned: bool
    active: bool

    def summary(self) -> VersionSummary:
        """As a list of versions shows it."""
        return VersionSummary(
            version=self.version,
            method=self.manifest.method,
            active=self.active,
            pruned=self.pruned,
            created_at=rfc3339(self.manifest.created_at),
            calibrated=self.manifest.calibrated,
            metrics=self.manifest.metrics,
            gate=self.manifest.gate,
        )


def versions(connection: Connection, *where: ColumnElement[bool], most: int | None = None) -> list[Version]:
    """Oldest first: all of them, or the latest so many."""
    serving = read_state(connection).active_model
    rows = connection.execute(select(models).where(*where).order_by(models.c.version.desc()).limit(most)).all()
    return [
        Version(number, folder, Manifest.parse(manifest), replaced, pruned, number == serving)
        for number, folder, manifest, replaced, pruned in reversed(rows)
    ]


def active(connection: Connection) -> Version | None:
    """The version that serves arm `model`, if there is one."""
    return None if read_state(connection).active_model is None else find(connection)


def find(connection: Connection, version: int | None = None) -> Version:
    """The given version, or else the active one."""
    if version is None:
        version = read_state(connection).active_model
    if version is None:
        raise NotFoundError("no model is active: run `butfor train`, or `butfor models promote`")
    if not 0 < version < 2**31 or not (found := versions(connection, models.c.version == version)):
        raise NotFoundError(f"there is no model version {version}: see `butfor models list`")
    return found[0]


def register(connection: Connection, folder: str, manifest: Manifest) -> int:
    """Give a saved model the next version number, and return it."""
    raise_revision(connection)  # for its lock, under which the next number is ours alone
    version = int(connection.scalar(select(func.max(models.c.version))) or 0) + 1
    row = {"version": version, "folder": folder, "manifest": manifest.model_dump_json()}
    connection.execute(insert(models).values(pruned=False, **row))
    return version


def promote(connection: Connection, version: int, by: str) -> None:
    """Make a version the active one. This ends a rollback."""
    raise_revision(connection, rolled_back=False)
    record(connection, by, f"Promoted model version {version}")
    if (before := read_state(connection).active_model) != version:
        connection.execute(update(models).filter_by(version=version).values(replaced=before))
        raise_revision(connection, active_model=version)


def rollback_target(connection: Connection) -> int:
    """The version that the active one replaced."""
    current = find(connection)
    if current.replaced is None:
        raise ButforError(f"version {current.version} replaced no other, so there is no way back")
    return current.replaced


def roll_back(connection: Connection, version: int, by: str) -> None:
    """Make a version the active one, and keep schedules from replacing it."""
    raise_revision(connection, active_model=version, rolled_back=True)
    record(connection, by, f"Rolled back to model version {version}")
