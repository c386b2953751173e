"""A placement's rules in words."""

from collections.abc import Iterator, Sequence

from butfor.policy.placement import Fields
from butfor.policy.query import DEFAULT_K
from butfor_service.console.shell.formats import counted, minute, span
from butfor_service.console.shell.typed_lists import written

MOST_NAMED = 12
LISTS = "exclude_seen", "only_seen", "exclude", "candidates", "same", "include"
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


def in_words(fields: Fields, most: int | None = MOST_NAMED) -> Iterator[str]:
    """A phrase for each rule, which names at `most` so many ids or values."""
    ranker = RANKERS.get(fields.get("ranker", ""), RANKERS[""])
    yield f"{counted(fields.get('k', DEFAULT_K), 'item')}, ordered by {ranker}"
    if "objective" in fields:
        yield f"Aims for {OBJECTIVES[fields['objective']]}"
    if fields.get("mode") == "rerank":
        yield "Reorders a list that the shop sends"
    for condition in _conditions(fields.get("filter", {}), most):
        yield f"Only where {condition}"
    for name in LISTS:
        if name in fields:
            yield f"{LABELS[name]}: {_some(fields[name], most)}"
    for name, cap in fields.get("max_per", {}).items():
        yield f"At most {cap} of each {name}"
    for pin in fields.get("pins", ()):
        yield f"{pin['item_id']} is pinned to position {pin['position']}{_period(pin)}"
    for boost in fields.get("boosts", ()):
        where = " and ".join(_conditions(boost["filter"], most))
        yield f"Scores count {boost['factor']:g} times{f' where {where}' if where else ''}{_period(boost)}"
    if "explore" in fields:
        yield "Tries random items" if fields["explore"] else "Never tries random items"
    if "blend" in fields:
        yield f"{LABELS['blend']}: {fields['blend']:g}"
    if "attribution_window" in fields:
        yield f"{LABELS['attribution_window']} {span(fields['attribution_window'])}"


def differences(before: Fields | None, after: Fields) -> list[str]:
    """What goes and what comes, all of it. Of a list that is in both, only the members that differ."""
    if before is None:
        return [f"New: {each}" for each in in_words(after)]
    return [
        *(f"No longer: {each}" for each in _only_in(before, after)),
        *(f"New: {each}" for each in _only_in(after, before)),
    ]


def _only_in(these: Fields, those: Fields) -> Iterator[str]:
    known, own = set(in_words(those, None)), dict(these)
    for name in set(LISTS) & these.keys() & those.keys():
        theirs = set(those[name])
        own[name] = [each for each in own[name] if each not in theirs] or those[name]
    return (each for each in in_words(own, None) if each not in known)


def _conditions(conditions: Fields, most: int | None) -> Iterator[str]:
    for name, condition in conditions.items():
        for test, value in (condition if isinstance(condition, dict) else {"any": condition}).items():
            yield f"{name} {TESTS[test]} {_some(value if isinstance(value, list) else [value], most, ' or ')}"


def _some(members: Sequence[str | float], most: int | None, between: str = ", ") -> str:
    shown = [written([each]) for each in members[:most]]
    more = len(members) - len(shown)
    return (between.join(shown) or "nothing") + (f" and {more:,} more" if more else "")


def _period(rule: Fields) -> str:
    return "".join(f", {name} {minute(rule[name])}" for name in ("from", "until") if name in rule)
