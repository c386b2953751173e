"""Erasing a person for good."""

from sqlalchemy import Connection, delete, insert

from butfor.database.audit import COMMAND_LINE, record
from butfor.database.schema import tombstones, user_changes
from butfor.database.state import raise_revision, read_state
from butfor.log.erasing import delete_activity_of, delete_imported_impressions_of
from butfor.log.links import delete_links_of, ids_of_person
from butfor.people.tombstones import user_hash
from butfor.times import now


def erase(connection: Connection, user_id: str, by: str = COMMAND_LINE) -> tuple[int, list[str]]:
    """Delete all that is known of whoever has this id, and leave a tombstone for each of their ids. Returns the
    erasure's revision, and those ids."""
    known = ids_of_person(connection, user_id)
    delete_imported_impressions_of(connection, known)  # first, as others wait for the revision's lock
    revision = raise_revision(connection)
    ids = delete_links_of(connection, user_id)
    if linked_meanwhile := sorted(set(ids) - set(known)):
        delete_imported_impressions_of(connection, linked_meanwhile)
    latest_event = delete_activity_of(connection, ids)
    connection.execute(delete(user_changes).where(user_changes.c.user_id.in_(ids)))

    secret, at = read_state(connection).secret, now()
    for id_ in ids:
        key = {"user_hash": user_hash(secret, id_)}
        before = connection.scalar(delete(tombstones).filter_by(**key).returning(tombstones.c.dated_until))
        times = {"erased_at": at, "dated_until": max(at, latest_event, before or 0)}
        connection.execute(insert(tombstones).values(revision=revision, **key, **times))
    record(connection, by, "Erased a person")
    return revision, ids
