"""Printing a figure beside its target."""

import operator

COMPARISONS = {"≥": operator.ge, "≤": operator.le, ">": operator.gt}


def show(name, value, comparison=None, target=None):
    met = comparison is None or COMPARISONS[comparison](value, target)
    against = f"   (target {comparison} {target:g}: {'met' if met else 'MISSED'})" if comparison else ""
    print(f"{name}: {value:,.{0 if abs(value) >= 1000 else 4}f}{against}", flush=True)
