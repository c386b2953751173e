"""Translating the log's SQL expressions into Polars, so that each question and rule is written once for both sources.

`scan.py` says why the rules are written in SQL. An expression may be on one table's columns, through any views. A
subquery in a condition is answered by the database.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import polars as pl
from sqlalchemy import Table
from sqlalchemy.sql import elements, functions, operators

from butfor.log.archive.format import table_column
from butfor.log.bound import BoundConnection
from butfor.log.queries import unwrapped

# SQLAlchemy records these as Python's own operators, which work on Polars' expressions as they are.
_PYTHON_OPERATORS = (
    *(operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge),
    *(operator.add, operator.sub, operator.mul, operator.mod, operator.floordiv),
    *(operator.and_, operator.or_),
)
_OPERATORS: dict[object, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    **{function: function for function in _PYTHON_OPERATORS},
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


def translated(expression: Any, log: BoundConnection) -> pl.Expr:
    """Translate a SQLAlchemy expression on a table's columns into a Polars expression on an archived file's.

    `log` gives the value of the parameter `until`, and runs any subquery. Raises NotImplementedError or KeyError for
    SQL that has no translation here.
    """
    node = unwrapped(expression)
    match node:
        case elements.ColumnClause(table=Table()):
            return table_column(node.name)
        case elements.BindParameter():
            return pl.lit(value_of(node, log))
        case elements.Null():
            return pl.lit(None)
        case elements.True_() | elements.False_():
            return pl.lit(isinstance(node, elements.True_))
        case elements.BinaryExpression(operator=operators.in_op):
            return _is_member(node, log)
        case elements.BinaryExpression(operator=operators.not_in_op):
            return ~_is_member(node, log)
        case elements.BinaryExpression(operator=operators.between_op):
            low, high = node.right.clauses
            return translated(node.left, log).is_between(translated(low, log), translated(high, log))
        case elements.BinaryExpression():
            return _OPERATORS[node.operator](translated(node.left, log), translated(node.right, log))
        case elements.ExpressionClauseList():
            clauses = [translated(clause, log) for clause in node.clauses]
            return reduce(_OPERATORS[node.operator], clauses) if clauses else pl.lit(True)
        case elements.UnaryExpression(operator=operators.inv | operators.is_false):
            return ~translated(node.element, log)
        case elements.UnaryExpression(operator=operators.is_true):
            return translated(node.element, log)
        case elements.Case():
            return _translated_case(node, log)
        case elements.Cast():
            return translated(node.clause, log).cast(node.type.python_type)
        case functions.count():
            return pl.len()
        case functions.Function():
            return _FUNCTIONS[node.name](*(translated(argument, log) for argument in node.clauses))
    raise NotImplementedError(f"the archive cannot answer {node}")


def value_of(parameter: elements.BindParameter[Any], log: BoundConnection) -> Any:
    """Return the value of a query's bound parameter. The parameter named `until` has the value `log.until`."""
    return log.until if parameter.key == "until" else parameter.value


def _translated_case(node: elements.Case[Any], log: BoundConnection) -> pl.Expr:
    """Translate a CASE, building it from its last branch to its first."""
    expression = pl.lit(None) if node.else_ is None else translated(node.else_, log)
    for condition, result in reversed(node.whens):
        expression = pl.when(translated(condition, log)).then(translated(result, log)).otherwise(expression)
    return expression


def _is_member(node: elements.BinaryExpression[Any], log: BoundConnection) -> pl.Expr:
    """Translate `left IN right`."""
    values = translated(node.left, log)
    members = pl.Series(_members(unwrapped(node.right), log))
    if members.is_empty():
        return values.is_null() & False  # false for every row, even a null one, as in SQL
    return values.is_in(members.implode())


def _members(node: Any, log: BoundConnection) -> Any:
    """Return the values on the right of an IN: a list, the list that `among` noted, or a subquery's answer."""
    if isinstance(node, elements.BindParameter):
        return node.value
    members = node.get_execution_options().get("members")
    if members is not None:
        return members
    return log.execute_without_archive(node).scalars().all()  # `LogSources.scan` lets it read no archived table
