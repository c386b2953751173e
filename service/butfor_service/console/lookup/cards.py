"""Items by their titles and pictures. Each shop's export has its own names for those."""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from fastapi import Request

from butfor.catalogue.attributes import label, words_in
from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.changes import records_of
from butfor.database.schema import item_changes
from butfor.files.headers import Headers
from butfor.ids import hashes
from butfor_service.console.shell.reading import if_up
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import part

TITLES = "title", "name", "product name", "product title", "item name", "description"  # failing all others
PICTURES = "image", "image url", "image link", "image src", "product image url", "images", "base image", "thumbnail"
MAX_TITLE = 120

_PICTURE = re.compile(r"data:image/|(?:https?:)?//([^/?#]+)", re.IGNORECASE)


class Card(NamedTuple):
    """An item as a page shows it."""

    item_id: str
    title: str  # its id, if it has no other
    value: float | None = None
    picture: str | None = None
    picture_host: str | None = None  # None if the address holds the picture itself

    @property
    def has_title(self) -> bool:
        """Other than its id."""
        return self.title != self.item_id

    @classmethod
    def of(cls, item_id: str, attributes: Mapping[str, Any], value: float | None) -> "Card":
        """From what is stored of it."""
        title = next(_texts(attributes, TITLES), item_id)[:MAX_TITLE]
        picture = next(filter(None, map(_PICTURE.match, _texts(attributes, PICTURES))), None)
        return cls(item_id, title, value, *((picture.string, picture[1]) if picture else ()))


def _named(names: Iterable[str], wanted: Iterable[str]) -> list[str]:
    headers = Headers(names)
    return [name for each in wanted for name in headers.named(each)]


def _texts(attributes: Mapping[str, Any], wanted: Iterable[str]) -> Iterator[str]:
    for name in _named(attributes, wanted):
        members = attributes[name] if isinstance(attributes[name], list) else [attributes[name]]
        yield from filter(None, (str(member).strip() for member in members))


async def read_cards(request: Request, ids: Iterable[str | None]) -> dict[str, Card]:
    """One for each id or alias. It is bare for an unknown item, or if the database does not answer."""
    sent = list(dict.fromkeys(filter(None, ids)))
    meant = part(request, Watcher).policies.catalogue.meant_by(sent)
    records = await if_up(request, partial(records_of, table=item_changes, ids=meant)) if sent else None
    cards = {id_: Card.of(id_, each["attributes"], each["value"]) for id_, each in (records or {}).items()}
    return {id_: cards.get(item_id) or Card(item_id, item_id) for id_, item_id in zip(sent, meant, strict=True)}


def with_title(catalogue: Catalogue, text: str, most: int) -> tuple[list[str], int]:
    """The first items whose title has every word of this text, and how many there are."""
    found = np.zeros(0, int)
    for name in _named(catalogue.words, TITLES[:-1]) or _named(catalogue.words, TITLES):
        if words := words_in({name: text}, ())[name]:
            having = (catalogue.words[name].rows_with(hashes([label(name, word)])) for word in words)
            found = np.union1d(found, reduce(np.intersect1d, having))
    found = found[catalogue.current[found]]
    return catalogue.ids.take(found[:most].tolist()), len(found)
