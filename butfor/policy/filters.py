"""Which of the catalogue's items pass a filter."""

from typing import cast

import numpy as np

from butfor.arrays import Bools, Ints, marked
from butfor.catalogue.attributes import Attribute, attribute, label
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import hashes
from butfor.policy.placement import Fields
from butfor.policy.query import Condition, Values

VALUE = "value"


def means_value(catalogue: Catalogue, name: str) -> bool:
    """Whether a rule that names this means the items' `value`. An attribute of that name comes first."""
    return name == VALUE and not len(attribute(catalogue.attributes, name).rows)


def column_for(catalogue: Catalogue, name: str) -> Attribute:
    """What a rule that names this goes by."""
    return catalogue.value_attribute if means_value(catalogue, name) else attribute(catalogue.attributes, name)


def passing(catalogue: Catalogue, conditions: Fields) -> Bools:
    """The items that meet every condition. One that is no object stands for `any`."""
    passes = np.ones(len(catalogue.ids), bool)
    for name, written in conditions.items():
        condition = cast(Condition, written if isinstance(written, dict) else {"any": written})
        column = column_for(catalogue, name)
        if "any" in condition:
            passes &= marked(_rows_with(column, name, condition["any"]), len(passes))
        if "not" in condition:
            passes &= ~marked(_rows_with(column, name, condition["not"]), len(passes))
        if (bounds := _bounds(condition)) != (-np.inf, np.inf):
            passes &= marked(column.rows_between(*bounds), len(passes))
    return passes


def _rows_with(column: Attribute, name: str, values: Values) -> Ints:
    return column.rows_with(hashes(label(name, value) for value in (values if isinstance(values, list) else [values])))


def _bounds(condition: Condition) -> tuple[float, float]:
    low, high = condition.get("gte", -np.inf), condition.get("lte", np.inf)
    if "gt" in condition:
        low = max(low, np.nextafter(condition["gt"], np.inf))
    if "lt" in condition:
        high = min(high, np.nextafter(condition["lt"], -np.inf))
    return low, high
