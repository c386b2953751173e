"""Reading a stored filter one condition at a time, whichever of its shorthands it is written in."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from butfor.catalogue.attributes import Scalar
from butfor.policy.placement import Fields

ConditionTest = Literal["any", "not", "gte", "gt", "lte", "lt"]


class StoredCondition(NamedTuple):
    """One test of one attribute in a filter. A test of order, such as `gte`, has a single value."""

    attribute: str
    test: ConditionTest
    values: list[Scalar]


def conditions_in(item_filter: Fields) -> Iterator[StoredCondition]:
    """Yield each test of each attribute in a stored filter. A bare value or list stands for the test `any`."""
    for attribute, condition in item_filter.items():
        tests: dict[ConditionTest, Any] = condition if isinstance(condition, dict) else {"any": condition}
        for test, value in tests.items():
            yield StoredCondition(attribute, test, value if isinstance(value, list) else [value])
