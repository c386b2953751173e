"""XML: an RSS or Atom feed, or any document with an `item`, `entry` or `product` element for each row."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from butfor.errors import ButforError
from butfor.files.cells import MAX_ROW, TOO_LONG, Cells
from butfor.files.formats.records import Record, record_cells

_ROWS = "item", "entry", "product"
_MAX_DEPTH = 50


class _Metered:
    """A stream that counts what has been read for the next item, and stops at the limit."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream, self.item, self.size = stream, 1, 0

    def read(self, size: int) -> bytes:
        if self.size > MAX_ROW:
            raise ButforError(f"item {self.item} {TOO_LONG}")
        block = self._stream.read(max(size, self.size))  # expat scans an unfinished tag again for each block
        self.size += len(block)
        return block


def read_feed(stream: IO[bytes]) -> Iterator[Cells]:
    """An element's children are its columns, whatever their namespace."""
    try:
        yield from record_cells(_items(_Metered(stream)), "XML, with its items numbered as lines", sparse=False)
    except DefusedXmlException:
        raise ButforError("it declares XML entities, which are not read") from None
    except (ParseError, LookupError, ValueError) as error:  # the last two are of its encoding
        raise ButforError(f"it cannot be read as XML: {error}") from None


def _items(stream: _Metered) -> Iterator[tuple[int, Record, int]]:
    parents: list[Element] = []
    item: Element | None = None
    for event, element in iterparse(stream, ("start", "end")):
        if event == "start":
            parents.append(element)
            if len(parents) > _MAX_DEPTH:
                raise ButforError(f"item {stream.item} is nested deeper than the limit of {_MAX_DEPTH}")
            if item is None and _name(element.tag) in _ROWS:
                item = element
            continue
        parents.pop()
        if item is not None and element is item:
            yield stream.item, element.attrib | _children(element), stream.size
            stream.item, stream.size, item = stream.item + 1, 0, None
            if parents:
                parents[-1].remove(element)
    if stream.item == 1:
        raise ButforError(f"it is XML, but has no element named {' or '.join(_ROWS)}")


def _name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _children(element: Element) -> dict[str, object]:
    """One that is repeated is a list. Atom has a link's address in `href`. Google's `g:id` wins over a feed's `id`."""
    if not len(element):
        return {}
    found: dict[str, list[object]] = defaultdict(list)
    for child in element:
        found[child.tag].append(_children(child) or (child.text or "").strip() or child.get("href", ""))
    tags = sorted(found, key=lambda tag: "base.google.com" in tag)
    return {_name(tag): found[tag] if len(found[tag]) > 1 else found[tag][0] for tag in tags}
