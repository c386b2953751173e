"""Reading XML: an RSS or Atom feed, or any document with an `item`, `entry` or `product` element for each row."""

from collections import defaultdict
from collections.abc import Iterator
from typing import IO
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import iterparse

from butfor.errors import ButforError
from butfor.files.cells import MAX_ROW, TOO_LONG, Cells, SizedRow
from butfor.files.formats.records import FileRecord, chunk_records

_ROW_TAGS = ("item", "entry", "product")
_MAX_DEPTH = 50
_GOOGLE_NAMESPACE = "base.google.com"


class _MeteredStream:
    """A stream that counts the bytes that are read for each item, and refuses an item that is too long."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.item_number = 1
        self.item_size = 0

    def read(self, size: int) -> bytes:
        """Read at least `size` bytes, if the stream has them."""
        if self.item_size > MAX_ROW:
            raise ButforError(f"item {self.item_number} {TOO_LONG}")
        # The blocks grow with the item, since expat scans an unfinished tag again for each block.
        block = self._stream.read(max(size, self.item_size))
        self.item_size += len(block)
        return block

    def start_next_item(self) -> None:
        """Count what is read from here on for the next item."""
        self.item_number += 1
        self.item_size = 0


def read_feed(stream: IO[bytes]) -> Iterator[Cells]:
    """Yield an XML document's `item`, `entry` or `product` elements as chunks of rows.

    An element's attributes and children are its columns, whatever their namespace.

    Raises:
        ButforError: The XML is malformed, declares entities, has no such element, or is past a limit of size or depth.
    """
    try:
        items = _read_items(_MeteredStream(stream))
        yield from chunk_records(items, "XML, with its items numbered as lines", sparse=False)
    except DefusedXmlException:
        raise ButforError("it declares XML entities, which are not read") from None
    except (ParseError, LookupError, ValueError) as error:  # the last two come from its encoding
        raise ButforError(f"it cannot be read as XML: {error}") from None


def _read_items(stream: _MeteredStream) -> Iterator[SizedRow[FileRecord]]:
    """Yield each item's number, record and size, and drop it from the tree so that memory does not grow."""
    open_elements: list[Element] = []
    open_item: Element | None = None
    for event, element in iterparse(stream, ("start", "end")):
        if event == "start":
            open_elements.append(element)
            if len(open_elements) > _MAX_DEPTH:
                raise ButforError(f"item {stream.item_number} is nested deeper than the limit of {_MAX_DEPTH}")
            if open_item is None and _local_name(element.tag) in _ROW_TAGS:
                open_item = element
            continue
        open_elements.pop()
        if open_item is not None and element is open_item:
            yield stream.item_number, element.attrib | _read_children(element), stream.item_size
            stream.start_next_item()
            open_item = None
            if open_elements:
                open_elements[-1].remove(element)
    if stream.item_number == 1:
        raise ButforError(f"it is XML, but has no element named {' or '.join(_ROW_TAGS)}")


def _local_name(tag: str) -> str:
    """Return a tag without its namespace."""
    return tag.rpartition("}")[2]


def _read_children(element: Element) -> dict[str, object]:
    """Return the values of an element's children, by their local names. A child that is repeated gives a list."""
    if not len(element):
        return {}
    values_by_tag: dict[str, list[object]] = defaultdict(list)
    for child in element:
        # Atom has a link's address in `href`.
        values_by_tag[child.tag].append(_read_children(child) or (child.text or "").strip() or child.get("href", ""))
    children: dict[str, object] = {}
    for tag in sorted(values_by_tag, key=lambda tag: _GOOGLE_NAMESPACE in tag):  # so `g:id` wins over a feed's `id`
        values = values_by_tag[tag]
        children[_local_name(tag)] = values if len(values) > 1 else values[0]
    return children
