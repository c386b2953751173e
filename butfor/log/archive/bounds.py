"""Which files a query can pass over, by the least and the greatest values that each has."""

import operator
from typing import Any

from sqlalchemy import ColumnElement, and_, or_, true
from sqlalchemy.sql import elements, operators

from butfor.log.archive.translation import unwrapped, value_of
from butfor.log.bound import BoundConnection
from butfor.log.tables import BOUNDED, archive_files

# For each comparison with a value: the ends of a file's range that must pass, and how.
_TESTS: dict[object, list[tuple[str, Any]]] = {
    **{each: [("least", each)] for each in (operator.lt, operator.le)},
    **{each: [("greatest", each)] for each in (operator.gt, operator.ge)},
    operator.eq: [("least", operator.le), ("greatest", operator.ge)],
}


def may_meet(condition: Any, log: BoundConnection) -> ColumnElement[bool]:
    """A condition on `archive_files`, which holds for every file with a row that meets this one."""
    match node := unwrapped(condition):
        case elements.ExpressionClauseList(operator=operator.and_ | operator.or_) if node.clauses:
            return (and_ if node.operator is operator.and_ else or_)(*(may_meet(each, log) for each in node.clauses))
        case elements.BinaryExpression(operator=operators.between_op):
            low, high = node.right.clauses
            return may_meet((node.left >= low) & (node.left <= high), log)
        case elements.BinaryExpression(operator=operators.is_not, right=elements.Null()) if names := _columns(
            node.left
        ):
            return or_(*(archive_files.c[f"least_{name}"].is_not(None) for name in names))
        case elements.BinaryExpression(right=elements.BindParameter() as bound) if node.operator in _TESTS:
            tests, value = _TESTS[node.operator], value_of(bound, log)
            by_column = [
                and_(*(passes(archive_files.c[f"{end}_{name}"], value) for end, passes in tests))
                for name in _columns(node.left)
            ]
            return or_(*by_column) if by_column else true()
    return true()


def _columns(node: Any) -> list[str]:
    """The BOUNDED columns of which an expression is always one, or none if it can be something else."""
    node = unwrapped(node)
    branches = [*(then for _, then in node.whens), node.else_] if isinstance(node, elements.Case) else [node]
    names = [each.name if isinstance(each, elements.ColumnClause) else "" for each in map(unwrapped, branches)]
    return names if set(names) <= set(BOUNDED) else []
