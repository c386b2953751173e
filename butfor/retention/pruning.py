"""Applying a retention period to all that is stored, which is what `butfor prune` does."""

from butfor.database.database import Database
from butfor.imports.lock import import_lock
from butfor.model.store import ModelStore
from butfor.retention.catalogue import prune_catalogue_history
from butfor.retention.log import prune_log_rows
from butfor.retention.models import prune_models
from butfor.settings import Settings


def prune_all(database: Database, settings: Settings, *, before: int, keep_models: int) -> dict[str, int]:
    """Delete the log's rows and the catalogue's history from before an instant, and all but the newest model versions.

    `before` is in microseconds since 1970. The newest `keep_models` versions stay, and so does any that is in use or
    that a rollback would return to. Returns how many were deleted of each kind. Raises BusyError while an import runs,
    and ButforError if a running experiment still needs that part of the log.
    """
    with import_lock(database):
        deleted = prune_log_rows(database, settings, before)
        # After the log, since the catalogue is kept as far back as any remaining recommendation needs it.
        deleted["catalogue_changes"] = prune_catalogue_history(database, before)
    deleted["model_versions"] = len(prune_models(database, ModelStore(settings), keep_models))
    return deleted
