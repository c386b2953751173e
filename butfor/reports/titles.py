"""Items' titles, for the terminal and the console alike.

Each shop's export has its own name for that attribute, so several are tried.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from butfor.files.headers import Headers

# The names of attributes that may hold a title, the likeliest first.
TITLE_NAMES = "title", "name", "product name", "product title", "item name"
LAST_RESORT_TITLE_NAMES = ("description",)
MAX_TITLE_LENGTH = 120


def title_of(item_id: str, attributes: Mapping[str, Any]) -> str:
    """Return an item's title from an attribute that is named like "title" or "name", or its id if it has none."""
    titles = texts_of(attributes, TITLE_NAMES + LAST_RESORT_TITLE_NAMES)
    return next(titles, item_id)[:MAX_TITLE_LENGTH]


def matching_names(names: Iterable[str], wanted_names: Iterable[str]) -> list[str]:
    """Return those of `names` that match a wanted name, if need be ignoring case and punctuation, in wanted order."""
    headers = Headers(names)
    matching: list[str] = []
    for wanted_name in wanted_names:
        matching += headers.named(wanted_name)
    return matching


def texts_of(attributes: Mapping[str, Any], wanted_names: Iterable[str]) -> Iterator[str]:
    """Yield the values of the attributes with these names as text, a list's members one by one, skipping blank ones."""
    for name in matching_names(attributes, wanted_names):
        value = attributes[name]
        members = value if isinstance(value, list) else [value]
        for member in members:
            if text := str(member).strip():
                yield text
