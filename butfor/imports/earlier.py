"""Telling a file of events that the first release imported, although today's reads more of it.

That release knew a file by a digest of the columns that it matched, and put the digest in its events' ids.
"""

from contextlib import suppress
from dataclasses import replace

from sqlalchemy import Connection, select

from butfor.database.changesets import HIDDEN
from butfor.database.schema import changesets
from butfor.errors import ButforError
from butfor.files.arranging import Arranger
from butfor.files.cells import Cells
from butfor.files.columns import EVENTS, FileKind
from butfor.files.headers import Headers
from butfor.files.matching import match
from butfor.files.reader import FileReader
from butfor.imports.orders import are_orders
from butfor.log.importing import DIGEST_LENGTH, id_made_for

_NAMES = "user_id", "item_id", "type", "value", "timestamp", "event_id", "order_id", "recommendation_id"
_KIND = FileKind("first events", tuple(replace(c, fallbacks="") for c in EVENTS.columns if c.name in _NAMES))


class EarlierImports:
    """Follows a reader, and reads its file as the first release would have with the flags that it was likely given."""

    def __init__(self, connection: Connection, reader: FileReader) -> None:
        is_earlier = (changesets.c.kind == "events") & changesets.c.digest.is_(None) & ~HIDDEN
        made = {
            id_made_for(connection, id_): id_
            for id_ in connection.scalars(select(changesets.c.id).where(is_earlier)).all()
        }
        self._imports: dict[str, int] = {event_id[:DIGEST_LENGTH]: id_ for event_id, id_ in made.items() if event_id}
        self._reader = reader
        self._readings: list[tuple[FileReader, Arranger]] | None = None
        if self._imports:
            reader.followers.append(self._follow)

    def _follow(self, cells: Cells) -> None:
        if self._readings is None:
            options = replace(self._reader.options, skip_bad_rows=True)
            self._readings = [
                (FileReader([], _KIND, options), Arranger(_KIND, flags, None, {}))
                for flags in self._likely_flags(cells)
            ]
        for reader, arranger in self._readings:
            with suppress(ButforError):  # then that release refused it too
                reader.rows(arranger.arranged(cells))

    def _likely_flags(self, cells: Cells) -> list[dict[str, str]]:
        """Today's; and with them, a --column for each column that is found today, or only for the required ones."""
        given = {name: header for name, header in self._reader.options.columns.items() if name in _NAMES}
        found = {name: each[0] for name, each in self._reader.sources.items() if name in _NAMES}
        required = {name: header for name, header in found.items() if name in ("user_id", "item_id")}
        by_match = {}
        for flags in given, required | given, found | given:
            with suppress(ButforError):
                by_match[repr(match(_KIND, Headers(cells.headers), flags, None))] = flags
        return list(by_match.values())

    def find(self, type_: str | None) -> int | None:
        """Once the file has been read: the import that it was, if any. `type_` is today's flag."""
        types = [type_] if type_ else ["click", "purchase"] if are_orders(self._reader) else ["click"]
        for reader, _ in self._readings or ():
            for assumed in "", *types:
                (digest := reader.digest.copy()).update(assumed.encode())
                if found := self._imports.get(digest.hexdigest()[:DIGEST_LENGTH]):
                    return found
        return None
