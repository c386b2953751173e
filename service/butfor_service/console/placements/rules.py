"""A placement's rules in words."""

from collections.abc import Iterator, Sequence

from butfor.policy.placement import Fields
from butfor.policy.query import DEFAULT_K
from butfor_service.console.shell.formats import counted, minute, span
from butfor_service.console.shell.typed_lists import written

MOST_NAMED = 12
TESTS = {
    "any": "is",
    "not": "is not",
    "gte": "is at least",
    "gt": "is over",
    "lte": "is at most",
    "lt": "is under",
}
RANKERS = {"": "butfor's model", "popular": "best sellers", "recent": "what the person last looked at"}
OBJECTIVES = {
    "outcome": "what they are likeliest to click or buy",
    "incremental": "the extra sales that showing causes",
    "incremental_value": "the extra revenue that showing causes",
}
LABELS = {
    "k": "Number of items",
    "ranker": "Ordered by",
    "objective": "The model aims for",
    "filter": "Conditions",
    "exclude_seen": "Leave out items after these events",
    "only_seen": "Only items with these events",
    "exclude": "Never these items",
    "candidates": "Only these items",
    "same": "Same as the page's item in",
    "max_per": "Variety",
    "pins": "Pins",
    "boosts": "Boosts",
    "include": "Attributes sent to the widget",
    "explore": "Try random items",
    "mode": "The shop sends",
    "blend": "The model's weight in reordering",
    "attribution_window": "A click counts within",
}


def in_words(fields: Fields) -> Iterator[str]:
    """A phrase for each rule."""
    ranker = RANKERS.get(fields.get("ranker", ""), RANKERS[""])
    yield f"{counted(fields.get('k', DEFAULT_K), 'item')}, ordered by {ranker}"
    if "objective" in fields:
        yield f"Aims for {OBJECTIVES[fields['objective']]}"
    if fields.get("mode") == "rerank":
        yield "Reorders a list that the shop sends"
    for condition in _conditions(fields.get("filter", {})):
        yield f"Only where {condition}"
    for name in "exclude_seen", "only_seen", "exclude", "candidates", "same", "include":
        if name in fields:
            yield f"{LABELS[name]}: {_some(fields[name])}"
    for name, most in fields.get("max_per", {}).items():
        yield f"At most {most} of each {name}"
    for pin in fields.get("pins", ()):
        yield f"{pin['item_id']} is pinned to position {pin['position']}{_period(pin)}"
    for boost in fields.get("boosts", ()):
        where = " and ".join(_conditions(boost["filter"]))
        yield f"Scores count {boost['factor']:g} times{f' where {where}' if where else ''}{_period(boost)}"
    if "explore" in fields:
        yield "Tries random items" if fields["explore"] else "Never tries random items"
    if "blend" in fields:
        yield f"{LABELS['blend']}: {fields['blend']:g}"
    if "attribution_window" in fields:
        yield f"{LABELS['attribution_window']} {span(fields['attribution_window'])}"


def differences(before: Fields | None, after: Fields) -> list[str]:
    """The phrases that go, and those that come."""
    old, new = [] if before is None else list(in_words(before)), list(in_words(after))
    return [f"No longer: {each}" for each in old if each not in new] + [
        f"New: {each}" for each in new if each not in old
    ]


def _conditions(conditions: Fields) -> Iterator[str]:
    for name, condition in conditions.items():
        for test, value in (condition if isinstance(condition, dict) else {"any": condition}).items():
            yield f"{name} {TESTS[test]} {_some(value if isinstance(value, list) else [value], ' or ')}"


def _some(members: Sequence[str | float], between: str = ", ") -> str:
    shown = (written([each]) for each in members[:MOST_NAMED])
    more = len(members) - MOST_NAMED
    return (between.join(shown) or "nothing") + (f" and {more:,} more" if more > 0 else "")


def _period(rule: Fields) -> str:
    return "".join(f", {name} {minute(rule[name])}" for name in ("from", "until") if name in rule)
