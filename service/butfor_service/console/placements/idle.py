"""Rules that are valid but do nothing, which most often means that something is mistyped."""

from collections.abc import Iterator, Sequence
from itertools import islice

from butfor.catalogue.catalogue import Catalogue
from butfor.policy.filters import column_for, passing
from butfor.policy.placement import Fields, period
from butfor.reports.traffic import EventsReport
from butfor.times import now
from butfor_service.console.lookup.previews import Preview
from butfor_service.console.shell.formats import minute
from butfor_service.console.shell.typed_lists import written

MOST_NAMED = 10
MOST_CHECKED = 50  # values of conditions, as each takes a pass over the catalogue


def idle_rules(fields: Fields, shown: Preview, on_page: Sequence[str], events: EventsReport | None) -> Iterator[str]:
    """A note on each. `on_page` are the ids that the preview itself was given."""
    catalogue = shown.recommendation.policy.catalogue
    yield from _items(fields, shown, on_page)
    for name, value in islice(_values(fields, catalogue), MOST_CHECKED):
        if not passing(catalogue, {name: [value]}).any():
            yield f"no item's {name} is {written([value])}"
    if events and events.types and not events.of_other_types:
        known = [each.name for each in events.types]
        for name in *fields.get("exclude_seen", ()), *fields.get("only_seen", ()):
            if name not in known:
                yield f"no recent event is of type “{name}”: the commonest are {', '.join(known[:MOST_NAMED])}"
    if not all(boost["filter"] for boost in fields.get("boosts", ())):
        yield "a boost with no condition treats all items alike, and so changes nothing"
    yield from _out_of_season(fields)


def _items(fields: Fields, shown: Preview, on_page: Sequence[str]) -> Iterator[str]:
    catalogue, query = shown.recommendation.policy.catalogue, shown.recommendation.query
    named = [*on_page, *(pin["item_id"] for pin in fields.get("pins", ()))]
    named += *fields.get("exclude", ()), *fields.get("candidates", ())
    if unknown := [id_ for id_, is_known in zip(named, catalogue.knows(named), strict=True) if not is_known]:
        yield f"the catalogue has no item {', '.join(unknown[:MOST_NAMED])}"
    standing = catalogue.meant_by([tile.card.item_id for tile in shown.tiles if tile.rule == "pinned"])
    for pin in query.pins:
        if pin.item_id not in unknown and catalogue.meant_by([pin.item_id])[0] not in standing:
            yield f"{pin.item_id} is pinned but not shown: it is unavailable, fails a rule, or is past the list's end"


def _values(fields: Fields, catalogue: Catalogue) -> Iterator[tuple[str, str | float]]:
    """Those that conditions name, of attributes that some item has."""
    for rule in fields, *fields.get("boosts", ()):
        for name, condition in rule.get("filter", {}).items():
            tests = condition if isinstance(condition, dict) else {"any": condition}
            for named in (tests.get("any", []), tests.get("not", [])) if len(column_for(catalogue, name).rows) else ():
                yield from ((name, value) for value in (named if isinstance(named, list) else [named]))


def _out_of_season(fields: Fields) -> Iterator[str]:
    for rule in *fields.get("pins", ()), *fields.get("boosts", ()):
        what = f"the pin of {rule['item_id']}" if "item_id" in rule else "a boost"
        start, end = period(rule)
        if start > now():
            yield f"{what} begins on {minute(start)}, so this list is without it"
        elif end <= now():
            yield f"{what} ended on {minute(end)}"
