"""From the ids that come with requests and events to links, and to people."""

from collections.abc import Sequence

from butfor.database.rows import Row
from butfor.log.writer import LogEntries
from butfor.serving.controls import Controls
from butfor_service.history.histories import HistoryStore, PersonEvents
from butfor_service.journal.journal import Journal
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.web.fields import Identified

MOST_REMEMBERED = 50_000  # pairs of ids


class Linker:
    """Logs the links that one worker is sent. Most pairs of ids are repeats, and cost no write."""

    def __init__(self, database: GuardedDatabase, histories: HistoryStore, journal: Journal) -> None:
        self._database, self._histories, self._journal = database, histories, journal
        self._logged: set[tuple[str, str]] = set()  # since the revision last rose, as a link may have been undone
        self._revision = self._since = -1

    async def with_unstored_links(
        self, askers: Sequence[Identified], tests: Sequence[bool], known: Sequence[PersonEvents], controls: Controls
    ) -> Sequence[PersonEvents]:
        """Counting the links that these askers' ids would make, where a test or an outage has kept them unstored."""
        unstored = (n for n in range(len(askers)) if tests[n] or not self._database.writable)
        guests = {n: guest for n in unstored if (guest := unlinked_guest(askers[n], known[n]))}
        if not guests:
            return known
        found = dict(zip(guests, await self._histories.find(list(guests.values()), controls), strict=True))
        return [_joined(each, found[n]) if n in found else each for n, each in enumerate(known)]

    async def link(self, rows: Sequence[Row], controls: Controls, at: int) -> None:
        """Returns once these links are durable, and every replica that shares the cache can see them."""
        if controls.state.revision != self._revision or len(self._logged) > MOST_REMEMBERED:
            self._logged, self._revision, self._since = set(), controls.state.revision, at
        rows = controls.tombstones.surviving([row for row in rows if _pair(row) not in self._logged])
        if not rows:
            return
        await self._journal.write(LogEntries(links=rows), at)
        pairs = list(dict.fromkeys(map(_pair, rows)))
        if self._database.writable:
            await self._histories.note_links(pairs, controls)
        else:
            await self._histories.note_unstored(
                _joined(user, guest) for guest, user in await self._both(pairs, controls)
            )
        # Only now, so that nobody who repeats one is served without it. An older one may have met an undoing.
        self._logged.update(_pair(row) for row in rows if row["timestamp"] >= self._since)

    async def _both(
        self, pairs: Sequence[tuple[str, str]], controls: Controls
    ) -> list[tuple[PersonEvents, PersonEvents]]:
        found = await self._histories.find([id_ for pair in pairs for id_ in pair], controls)
        return list(zip(found[::2], found[1::2], strict=True))


def unlinked_guest(asker: Identified, known: PersonEvents) -> str | None:
    """The anonymous id that came beside a user id, if it is not known to be that person's."""
    return pair[0] if (pair := asker.link) and pair[0] not in known.person.ids else None


def _pair(row: Row) -> tuple[str, str]:
    return row["anonymous_id"], row["user_id"]


def _joined(user: PersonEvents, guest: PersonEvents) -> PersonEvents:
    """With no database, only an id that has asked lately is in the cache. If neither is, the guest's arm holds."""
    person = user.person.joined_by(guest.person, has_asked=guest.found or not user.found)
    return user if person is user.person else PersonEvents(person, [*user.events, *guest.events])
