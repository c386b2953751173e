"""The log's SQL as Polars, so that each question and each rule of `views.py` is written once for both sources.

It takes a query on one table, through any views. A subquery in a condition is answered by the database.
"""

import operator
from collections.abc import Callable, Iterator
from functools import reduce
from typing import Any

import polars as pl
from sqlalchemy import ColumnElement, ScalarSelect, Select, Subquery, Table
from sqlalchemy.sql import elements, functions, operators

from butfor.database.frames import Rows
from butfor.log.archive.format import stored
from butfor.log.bound import BoundConnection

_OPERATORS: dict[object, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    **{each: each for each in (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)},
    **{each: each for each in (operator.add, operator.sub, operator.mul, operator.mod, operator.floordiv)},
    **{each: each for each in (operator.and_, operator.or_)},
    operators.concat_op: operator.add,
    operators.is_: pl.Expr.eq_missing,
    operators.is_not: pl.Expr.ne_missing,
    operators.is_distinct_from: pl.Expr.ne_missing,
}
_FUNCTIONS: dict[str, Callable[..., pl.Expr]] = {
    "coalesce": pl.coalesce,
    "lower": lambda text: text.str.to_lowercase(),
    "nullif": lambda value, unwanted: pl.when(value.ne_missing(unwanted)).then(value),
    "min": pl.Expr.min,
    "max": pl.Expr.max,
}


def layers(query: Rows) -> Iterator[Rows]:
    """The query, then each view under it."""
    yield query
    if isinstance(source := query.get_final_froms()[0], Subquery) and isinstance(source.element, Select):
        yield from layers(source.element)


def table_under(query: Rows) -> Any:
    """What its innermost view reads."""
    return [*layers(query)][-1].get_final_froms()[0]


def conditions_of(query: Rows) -> list[ColumnElement[bool]]:
    """Its own, and its views'."""
    return [each.whereclause for each in layers(query) if each.whereclause is not None]


def unwrapped(node: Any) -> Any:
    """What an expression is without its label or brackets, or what a view's column stands for."""
    if isinstance(node, elements.Label | elements.Grouping | ScalarSelect):
        return unwrapped(node.element)
    if isinstance(node, elements.ColumnClause) and isinstance(node.table, Subquery):
        return unwrapped(node.table.element.selected_columns[node.name])
    return node


def translated(node: Any, log: BoundConnection) -> pl.Expr:
    """An expression on a table's columns, as one on a file's."""

    def of(part: Any) -> pl.Expr:
        return translated(part, log)

    match node := unwrapped(node):
        case elements.ColumnClause(table=Table()):
            return stored(node.name)
        case elements.BindParameter():
            return pl.lit(value_of(node, log))
        case elements.Null() | elements.True_() | elements.False_():
            return pl.lit(None if isinstance(node, elements.Null) else isinstance(node, elements.True_))
        case elements.BinaryExpression(operator=operators.in_op | operators.not_in_op):
            members = pl.Series(_members(unwrapped(node.right), log))
            is_member = of(node.left).is_in(members.implode()) if len(members) else of(node.left).is_null() & False
            return is_member if node.operator is operators.in_op else ~is_member
        case elements.BinaryExpression(operator=operators.between_op):
            return of(node.left).is_between(of(node.right.clauses[0]), of(node.right.clauses[1]))
        case elements.BinaryExpression():
            return _OPERATORS[node.operator](of(node.left), of(node.right))
        case elements.ExpressionClauseList():
            return reduce(_OPERATORS[node.operator], map(of, node.clauses)) if node.clauses else pl.lit(True)
        case elements.UnaryExpression(operator=operators.inv | operators.is_false):
            return ~of(node.element)
        case elements.UnaryExpression(operator=operators.is_true):
            return of(node.element)
        case elements.Case():
            otherwise = pl.lit(None) if node.else_ is None else of(node.else_)
            return reduce(lambda rest, w: pl.when(of(w[0])).then(of(w[1])).otherwise(rest), node.whens[::-1], otherwise)
        case elements.Cast():
            return of(node.clause).cast(node.type.python_type)
        case functions.count():
            return pl.len()
        case functions.Function():
            return _FUNCTIONS[node.name](*map(of, node.clauses))
    raise NotImplementedError(f"the archive cannot answer {node}")


def value_of(parameter: elements.BindParameter[Any], log: BoundConnection) -> Any:
    """Its own, or the reader's instant."""
    return log.until if parameter.key == "until" else parameter.value


def _members(node: Any, log: BoundConnection) -> Any:
    if isinstance(node, elements.BindParameter):
        return node.value
    members = node.get_execution_options().get("members")  # see `among`
    return log.execute(node).scalars().all() if members is None else members
