"""Finding a column among a file's headers, however they are spelt."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache


def untyped(header: str) -> str:
    """Without RecBole's suffix, as in `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", header)


@lru_cache(maxsize=1 << 15)
def plain(header: str) -> str:
    """Without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", untyped(header.strip()).casefold())


class Headers:
    """A file's headers, by their plain spelling."""

    def __init__(self, headers: Iterable[str]) -> None:
        self.all = dict.fromkeys(headers)
        self._by_spelling: dict[str, list[str]] = defaultdict(list)
        for header in self.all:
            self._by_spelling[plain(header[:200])].append(header)

    def named(self, name: str) -> list[str]:
        """The header with just this name, or else all those that differ only in spelling."""
        return [name] if name in self.all else self._by_spelling.get(plain(name), [])

    def path(self, name: str) -> list[str]:
        """The header of that name, or a header and the keys that a dotted name goes on with; or nothing."""
        keys = name.split(".")
        for cut in range(len(keys), 0, -1):
            if found := self.named(".".join(keys[:cut])):
                return [found[0], *keys[cut:]]
        return []
