"""From the ids that come with requests and events to links, and to people."""

from collections.abc import Sequence

from butfor.database.rows import Row
from butfor.log.links import link_row
from butfor.log.writer import Entries
from butfor_service.history.histories import Histories, Known
from butfor_service.journal.journal import Journal
from butfor_service.runtime.controls import Controls
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.web.fields import Identified

MOST_REMEMBERED = 50_000  # pairs of ids


class Linker:
    """Logs the links that one worker is sent. Most pairs of ids are repeats, and cost no write."""

    def __init__(self, database: GuardedDatabase, histories: Histories, journal: Journal) -> None:
        self._database, self._histories, self._journal = database, histories, journal
        self._logged: set[tuple[str, str]] = set()  # since the revision last rose, as a link may have been undone
        self._revision = self._since = -1

    async def identify(
        self, askers: Sequence[Identified], tests: Sequence[bool], controls: Controls, at: int
    ) -> list[Known]:
        """Who each asker is, counting the link that their own request makes. Those of `tests` are not logged."""
        known = await self._histories.find([each.sent_id for each in askers], controls)
        pairs = {n: pair for n, each in enumerate(askers) if (pair := each.link) and pair[0] not in known[n].person.ids}
        if not pairs:
            return known
        await self.link([link_row(*pair, at, at) for n, pair in pairs.items() if not tests[n]], controls, at)
        if self._database.writable and not any(tests[n] for n in pairs):
            linked = await self._histories.find([user_id for _, user_id in pairs.values()], controls)
        else:
            both = zip(pairs, await self._both(list(pairs.values()), controls), strict=True)
            linked = [
                _joined(user, guest) if tests[n] or not self._database.writable else user for n, (guest, user) in both
            ]
        for n, person in zip(pairs, linked, strict=True):
            known[n] = person
        return known

    async def link(self, rows: Sequence[Row], controls: Controls, at: int) -> None:
        """Returns once these links are durable, and every replica that shares the cache can see them."""
        if controls.state.revision != self._revision or len(self._logged) > MOST_REMEMBERED:
            self._logged, self._revision, self._since = set(), controls.state.revision, at
        rows = controls.tombstones.surviving([row for row in rows if _pair(row) not in self._logged])
        if not rows:
            return
        await self._journal.write(Entries(links=rows), at)
        pairs = list(dict.fromkeys(map(_pair, rows)))
        self._logged.update(
            _pair(row) for row in rows if row["timestamp"] >= self._since
        )  # else it may predate an undoing
        if self._database.writable:
            await self._histories.note_links(pairs, controls)
        else:
            await self._histories.note_unstored(
                _joined(user, guest) for guest, user in await self._both(pairs, controls)
            )

    async def _both(self, pairs: Sequence[tuple[str, str]], controls: Controls) -> list[tuple[Known, Known]]:
        found = await self._histories.find([id_ for pair in pairs for id_ in pair], controls)
        return list(zip(found[::2], found[1::2], strict=True))


def _pair(row: Row) -> tuple[str, str]:
    return row["anonymous_id"], row["user_id"]


def _joined(user: Known, guest: Known) -> Known:
    """With no database, only an id that has asked lately is in the cache. If neither is, the guest's arm holds."""
    person = user.person.joined_by(guest.person, has_asked=guest.found or not user.found)
    return user if person is user.person else Known(person, [*user.events, *guest.events])
