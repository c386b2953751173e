"""Lists as people type them: apart by commas, and in double quotes where a member holds one."""

import json
import re
from collections.abc import Callable, Iterable

from butfor.catalogue.attributes import Scalar, to_cell, typed

_MEMBER = re.compile(r'\s*("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+")\s*(?:,|$)|([^,]+)')


def members(text: str, read: Callable[[str], Scalar] = str) -> list[Scalar]:
    """Those that are not in quotes are `read`."""
    found = ((quoted, bare.strip()) for quoted, bare in _MEMBER.findall(text))
    return [json.loads(quoted) if quoted else read(bare) for quoted, bare in found if quoted or bare]


def names(text: str) -> list[str]:
    """Ids, attributes or types, which are text whatever they look like."""
    return list(map(str, members(text)))


def values(text: str) -> list[Scalar]:
    """Attributes' values, which may be numbers."""
    return members(text, typed)


def written(listed: Iterable[Scalar]) -> str:
    """What reads back as the same names, or as values that a filter takes for the same."""
    return ", ".join(map(_written, listed))


def _written(member: Scalar) -> str:
    if not isinstance(member, str):
        return (to_cell(member) or "").removesuffix(".0")
    is_plain = member and member == member.strip() and member.isprintable() and not re.search('^"|,', member)
    return member if is_plain else json.dumps(member, ensure_ascii=not member.isprintable())
