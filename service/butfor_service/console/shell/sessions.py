"""Sessions. One is a signed cookie, so that any replica knows it, even with no database."""

import secrets
from contextlib import suppress
from typing import get_args

from itsdangerous import BadData, URLSafeTimedSerializer
from sqlalchemy import Connection, delete, select

from butfor.database.rows import insert_rows
from butfor.database.schema import sign_outs
from butfor.errors import UnavailableError
from butfor.settings import Settings
from butfor.times import HOUR, SECOND, now
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import MAX_NAME, Caller, Role
from butfor_service.web.keys import Keys

LIFETIME = 12 * HOUR


class Sessions:
    """Opens, checks and ends them. Each is signed with the key that opened it, so a new key ends the old one's."""

    def __init__(self, settings: Settings, watcher: Watcher, database: GuardedDatabase) -> None:
        self.keys, self._watcher, self._database = Keys(settings), watcher, database
        self._ended: set[str] = set()  # as far as this worker has seen

    def open(self, key: str, name: str) -> str | None:
        """The cookie's value, if that key opens the console."""
        role = self.keys.role_of(key.encode())
        return self._signer(role).dumps([secrets.token_urlsafe(16), name[:MAX_NAME]]) if role else None

    async def caller(self, cookie: str) -> Caller | None:
        """Whose it is, if it is still good."""
        if not (found := self._opened(cookie)):
            return None
        session, caller = found
        with suppress(UnavailableError):
            if await self._database.read(lambda connection: _has_ended(connection, session)):
                self._ended.add(session)
        return None if session in self._ended else caller

    async def end(self, cookie: str) -> None:
        """So that a copy of the cookie is no good either."""
        if found := self._opened(cookie):
            self._ended.add(session := found[0])
            if self._database.writable:
                with suppress(UnavailableError):
                    await self._database.admin_write(lambda connection: _end(connection, session))

    def _opened(self, cookie: str) -> tuple[str, Caller] | None:
        for role in get_args(Role):
            if getattr(self.keys, role):
                with suppress(BadData):
                    session, name = self._signer(role).loads(cookie, max_age=LIFETIME // SECOND)
                    return session, Caller(role, "session", name)
        return None

    def _signer(self, role: Role) -> URLSafeTimedSerializer:
        """With the database's secret too, so that a stolen cookie is no help in guessing the key."""
        return URLSafeTimedSerializer(getattr(self.keys, role), salt=f"session {self._watcher.controls.state.secret}")


def _has_ended(connection: Connection, session: str) -> bool:
    return connection.scalar(select(sign_outs.c.at).filter_by(session=session)) is not None


def _end(connection: Connection, session: str) -> None:
    insert_rows(connection, sign_outs, [{"session": session, "at": now()}])
    connection.execute(delete(sign_outs).where(sign_outs.c.at < now() - LIFETIME))
