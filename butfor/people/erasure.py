"""Erasing a user for good."""

from sqlalchemy import Connection, delete, insert

from butfor.database.schema import tombstones, user_changes
from butfor.database.state import raise_revision, read_state
from butfor.log.deletion import delete_activity_of, delete_imported_impressions_of
from butfor.people.tombstones import user_hash
from butfor.times import now


def erase(connection: Connection, user_id: str) -> int:
    """Delete all that is known of the user, and leave a tombstone. Returns the erasure's revision."""
    delete_imported_impressions_of(connection, user_id)  # first, as others wait for the revision's lock
    revision = raise_revision(connection)
    latest_event = delete_activity_of(connection, user_id)
    connection.execute(delete(user_changes).filter_by(user_id=user_id))

    key = {"user_hash": user_hash(read_state(connection).secret, user_id)}
    before = connection.scalar(delete(tombstones).filter_by(**key).returning(tombstones.c.dated_until))
    times = {"erased_at": (at := now()), "dated_until": max(at, latest_event, before or 0)}
    connection.execute(insert(tombstones).values(revision=revision, **key, **times))
    return revision
