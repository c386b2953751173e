"""The one row that every worker polls."""

import hashlib
from dataclasses import dataclass

from sqlalchemy import Connection, select, update

from butfor.database.audit import COMMAND_LINE, record
from butfor.database.schema import experiments, state


@dataclass(frozen=True)
class State:
    """The database's revision, and the switches that every worker obeys."""

    revision: int
    active_model: int | None
    rolled_back: bool
    paused: bool
    secret: str

    @property
    def namespace(self) -> str:
        """Marks what is this database's, in a Redis or a model store that others may share."""
        return hashlib.sha256(self.secret.encode()).hexdigest()[:8]


def read_state(connection: Connection) -> State:
    """The state as this transaction sees it."""
    return State(*connection.execute(select(*list(state.c)[1:])).one())


def read_change_token(connection: Connection) -> object:
    """Changes whenever the state or a report does. It is cheap, as every worker asks all day."""
    return connection.exec_driver_sql("SELECT revision, (SELECT sum(computed_at) FROM reports) FROM state").one()


def hold_state(connection: Connection) -> None:
    """Keep the revision from rising until the commit. It takes the right to write."""
    connection.execute(select(state.c.id).with_for_update(read=True))


def raise_revision(connection: Connection, **changes: object) -> int:
    """Make workers look again, perhaps changing the state too. Returns the new revision. The row stays locked until the
    commit, so revisions become visible in order."""
    statement = update(state).values(revision=state.c.revision + 1, **changes)
    return int(connection.execute(statement.returning(state.c.revision)).scalar_one())


def set_paused(connection: Connection, paused: bool, by: str = COMMAND_LINE) -> None:
    """Pause or resume. A running experiment remembers that it was paused."""
    raise_revision(connection, paused=paused)
    record(connection, by, "Paused" if paused else "Resumed")
    if paused:
        running = experiments.c.stopped_at.is_(None)
        connection.execute(update(experiments).where(running).values(was_paused=True))
