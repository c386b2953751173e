"""Telling which of the archive's files a query can pass over, by the least and greatest values that each file has."""

import operator
from typing import Any

from sqlalchemy import ColumnElement, and_, or_, true
from sqlalchemy.sql import elements, operators

from butfor.log.archive.translation import value_of
from butfor.log.bound import BoundConnection
from butfor.log.queries import unwrapped
from butfor.log.tables import BOUNDED, archive_files

# For each comparison of a column with a value: which ends of a file's range must compare with the value, and how.
_RANGE_TESTS: dict[object, dict[str, Any]] = {
    operator.lt: {"least": operator.lt},
    operator.le: {"least": operator.le},
    operator.gt: {"greatest": operator.gt},
    operator.ge: {"greatest": operator.ge},
    operator.eq: {"least": operator.le, "greatest": operator.ge},
}


def may_meet(condition: Any, log: BoundConnection) -> ColumnElement[bool]:
    """Turn a condition on a table's rows into one on `archive_files`, which every file with such a row passes.

    Other files may pass too: whatever part of the condition a file's least and greatest values cannot decide is taken
    as true. `log` gives the value of the parameter `until`.
    """
    node = unwrapped(condition)
    match node:
        case elements.ExpressionClauseList(operator=operator.and_) if node.clauses:
            return and_(*(may_meet(clause, log) for clause in node.clauses))
        case elements.ExpressionClauseList(operator=operator.or_) if node.clauses:
            return or_(*(may_meet(clause, log) for clause in node.clauses))
        case elements.BinaryExpression(operator=operators.between_op):
            low, high = node.right.clauses
            return may_meet((node.left >= low) & (node.left <= high), log)
        case elements.BinaryExpression(operator=operators.is_not, right=elements.Null()):
            if names := _bounded_columns(node.left):
                return or_(*(archive_files.c[f"least_{name}"].is_not(None) for name in names))
        case elements.BinaryExpression(right=elements.BindParameter() as parameter) if node.operator in _RANGE_TESTS:
            if names := _bounded_columns(node.left):
                value = value_of(parameter, log)
                return or_(*(_range_allows(name, node.operator, value) for name in names))
    return true()


def _range_allows(name: str, comparison: object, value: Any) -> ColumnElement[bool]:
    """Return the condition that a file's range of this column has room for a row that compares so with the value."""
    tests = _RANGE_TESTS[comparison].items()
    return and_(*(compare(archive_files.c[f"{end}_{name}"], value) for end, compare in tests))


def _bounded_columns(node: Any) -> list[str]:
    """Return the BOUNDED columns of which an expression always equals one, or none if it can be something else."""
    node = unwrapped(node)
    branches = [*(result for _, result in node.whens), node.else_] if isinstance(node, elements.Case) else [node]
    names = [branch.name if isinstance(branch, elements.ColumnClause) else "" for branch in map(unwrapped, branches)]
    return names if set(names) <= set(BOUNDED) else []
