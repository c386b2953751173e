"""The catalogue as past requests found it."""

from sqlalchemy import Connection

from butfor.catalogue import Catalogue
from butfor.eligibility import Rules

REMEMBERED = 4  # workers take up a revision at different moments, so the log is nearly in order


class Replay:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._rules: dict[int, Rules] = {}

    def rules_at(self, revision: int) -> Rules:
        if revision not in self._rules:
            earlier = [known for known in self._rules if known < revision]
            start = self._rules[max(earlier)].catalogue if earlier else Catalogue()
            if len(self._rules) >= REMEMBERED:
                del self._rules[min(self._rules)]
            self._rules[revision] = Rules(start.updated(self._connection, until=revision))
        return self._rules[revision]
