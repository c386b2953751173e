"""Which of a file's headers feed each column: by --column, by its layout, or by their names."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from butfor.errors import ButforError
from butfor.files.columns import EXPORTED, Column, FileKind
from butfor.files.headers import Headers, plain
from butfor.files.layout import Layout, cell


@dataclass(frozen=True)
class Feed:
    """Where a column's text comes from: one header or path, or a layout's expression on several."""

    paths: Mapping[str, Sequence[str]] = field(default_factory=dict)  # for each name in the file, as `Headers.path`
    expression: pl.Expr | None = None

    @classmethod
    def of(cls, expression: pl.Expr, headers: Headers) -> "Feed":
        """With those of its names that the file has."""
        found = ((name, headers.path(name)) for name in expression.meta.root_names())
        return cls({name: path for name, path in found if path}, expression)

    @property
    def sources(self) -> list[str]:
        """Its headers and paths, as the file spells them."""
        return list(dict.fromkeys(".".join(path) for path in self.paths.values()))


def _candidates(column: Column, headers: Headers, chosen: Mapping[str, str]) -> list[str]:
    if column.name in chosen:
        return headers.named(chosen[column.name]) if chosen[column.name] else []
    if column.on_request:
        return []
    if named := headers.named(column.name):
        return named

    def free(names: Iterable[str]) -> list[str]:
        return [header for name in names for header in headers.named(name) if header not in chosen.values()]

    if synonyms := free(column.synonyms.split()):
        return [header for header in headers.all if header in synonyms]
    return free(column.fallbacks.split())[:1]


def likeness(kind: FileKind, layouts: Sequence[Layout], chosen: Mapping[str, str], cells: Sequence[str]) -> int:
    """How much a line's cells look like this kind's header. A column's own name counts for more than a synonym, which a
    title may hold by chance, and a layout's signs for more than either."""
    headers = Headers(cells)
    found = ((column, _candidates(column, headers, chosen)) for column in kind.columns)
    named = sum(1 + (c.name in chosen or plain(each[0]) == plain(c.name)) for c, each in found if each)
    return named + 100 * any(layout.fits(headers) for layout in layouts)


def match(
    kind: FileKind, headers: Headers, chosen: Mapping[str, str], layout: Layout | None, folders: Collection[str] = ()
) -> dict[Column, Feed]:
    """`chosen` holds the --column flags. Headers that are `folders` give way to the file's own."""
    if unknown := chosen.keys() - {column.name for column in kind.columns}:
        known = ", ".join(column.name for column in kind.columns if not column.on_request)
        raise ButforError(f"--column {min(unknown)}=… is not one of {known}")
    is_foreign = kind.name == "impressions" and not all(column.name in headers.all for column in EXPORTED)
    declared = layout.columns if layout else {}
    if layout and kind.name == "items":  # columns that someone has added for butfor
        chosen = {name: name for name in ("item_id", "available", "value") if name in headers.all} | dict(chosen)
    of_variants = declared.get("variant_available")
    taken = [] if of_variants is None else Feed.of(of_variants, headers).sources
    feeds = {}
    for column in kind.columns:
        expression = None if column.part_of in chosen else declared.get(column.name)
        feed = Feed() if expression is None else Feed.of(expression, headers)
        is_ignored = (column.name in declared and expression is None) or (is_foreign and column in EXPORTED)
        if column.name in chosen:
            own = _chosen(column, headers, chosen)
            # A product that has no SKU, or belongs to no group, keeps the layout's id.
            feed = _or_else(own, feed) if kind.name == "items" and column.required and own.paths else own
        elif not feed.paths and not is_ignored:
            found = [header for header in _candidates(column, headers, chosen) if header not in taken]
            feed = _only(column, [header for header in found if header not in folders] or found)
        if feed.paths:
            feeds[column] = feed
    _check_required(kind, {column.name for column in feeds}, headers, chosen, layout)
    return feeds


def _chosen(column: Column, headers: Headers, chosen: Mapping[str, str]) -> Feed:
    name = chosen[column.name]
    if (found := _candidates(column, headers, chosen)) or not name:
        return _only(column, found)
    return Feed({name: path}) if (path := headers.path(name)) else Feed()


def _or_else(own: Feed, declared: Feed) -> Feed:
    if declared.expression is None:
        return own
    [path] = own.paths.values()
    return Feed({"chosen": path, **declared.paths}, pl.coalesce(cell("chosen"), declared.expression))


def _only(column: Column, found: Sequence[str]) -> Feed:
    if len(found) > 1:
        raise ButforError(
            f"{column.name} could be {' or '.join(map(repr, found))}: choose, as in --column '{column.name}={found[0]}'"
        )
    return Feed({header: [header] for header in found})


def _check_required(
    kind: FileKind, fed: Collection[str], headers: Headers, chosen: Mapping[str, str], layout: Layout | None
) -> None:
    spared = {column.stands_in_for for column in kind.columns if column.name in fed}
    if "order_id" in fed and ("quantity" in fed or layout):
        spared.add("user_id")  # they are all guests
    if "order_value" in fed:
        spared.add("item_id")  # there are only totals
    for column in kind.columns:
        if column.name not in fed and ((column.required and column.name not in spared) or chosen.get(column.name)):
            shown = ", ".join(repr(header[:40]) for header in list(headers.all)[:30])
            raise ButforError(
                f"there is no column for {column.name}; the columns found are {shown}. Name it "
                f"with --column {column.name}=HEADER or, if the file has no header, give one, "
                f"as in --header {','.join(c.name for c in kind.columns if c.required)}"
            )
