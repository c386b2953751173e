"""Taking apart a SQLAlchemy query that selects from one table through any number of views."""

from collections.abc import Iterator
from typing import Any, TypeGuard

from sqlalchemy import ColumnClause, ColumnElement, FromClause, ScalarSelect, Select, Subquery, Table
from sqlalchemy.sql import elements, visitors

from butfor.database.frames import AnySelect


def table_under(query: AnySelect) -> Any:
    """Return the table that a query reads through its views, or the join or union that stands in a table's place."""
    *_, innermost = _layers(query)
    return source_of(innermost)


def source_of(query: AnySelect) -> FromClause:
    """Return the table, view or join that a query selects from directly."""
    sources = {child for child in query.get_children() if _is_source(child)}
    if len(sources) == 1:
        return sources.pop()
    return query.get_final_froms()[0]  # which compiles the query, and so is too slow for the usual case


def conditions_of(query: AnySelect) -> list[ColumnElement[bool]]:
    """Return the WHERE clause of a query, and of each view under it."""
    return [layer.whereclause for layer in _layers(query) if layer.whereclause is not None]


def side_tables(query: AnySelect) -> set[Table]:
    """Return the tables that a query or its views read in a join, a union or a nested subquery."""
    sources = set[FromClause]()
    sides: list[Any] = []
    for child in query.get_children():
        if _is_source(child):
            sources.add(child)
        elif not isinstance(child, ColumnClause):
            sides += (node for node in visitors.iterate(child) if isinstance(node, Select))

    tables = set[Table]()
    match list(sources):
        case [Table()]:
            pass
        case [Subquery(element=Select() as view)]:
            tables = side_tables(view)
        case _:
            sides += sources
    for side in sides:
        tables.update(node for node in visitors.iterate(side) if isinstance(node, Table))
    return tables


def unwrapped(node: Any) -> Any:
    """Return an expression without its labels and brackets, or the expression that a view's column stands for."""
    if isinstance(node, elements.Label | elements.Grouping | ScalarSelect):
        return unwrapped(node.element)
    if isinstance(node, ColumnClause) and isinstance(node.table, Subquery):
        return unwrapped(node.table.element.selected_columns[node.name])
    return node


def _is_source(node: object) -> TypeGuard[FromClause]:
    """Return whether a part of a query is something to select from. A function is not, though SQLAlchemy allows it."""
    return isinstance(node, FromClause) and not isinstance(node, ColumnElement)


def _layers(query: AnySelect) -> Iterator[AnySelect]:
    """Yield the query, and then each view under it."""
    yield query
    source = source_of(query)
    if isinstance(source, Subquery) and isinstance(source.element, Select):
        yield from _layers(source.element)
