"""The signs that a shop sends its events wrongly, and what to do about each."""

from collections.abc import Iterator, Sequence

from butfor.reports import verdicts
from butfor.reports.exploration import UnmatchedEvents
from butfor.reports.health import Check
from butfor.reports.lift import ExperimentResult
from butfor.reports.stored import EVENTS, LIFT, StoredReports
from butfor.reports.traffic import EventsReport, EventType, UnknownItems
from butfor.settings import Settings
from butfor_service.console.shell.formats import counted, percent

MANY = 0.01  # of the events; a few strays are usual


def wiring(reports: StoredReports, settings: Settings) -> list[Check]:
    """Of as much as has been worked out."""
    checks: list[Check] = []
    if (events := reports.get(EVENTS)) and events.types:
        checks += _unknown_items(events.unknown_items), _idle_types(events.types), _sales(events, settings.goal_events)
    if stored := reports.get(LIFT):
        checks += _strays([stored.lift, *stored.others])
        if (named := stored.lift.exploration.unmatched_events).named:
            checks.append(_unmatched(named))
    return checks


def _unknown_items(found: UnknownItems) -> Check:
    if not found.events:
        return Check(name="Unknown items", status="ok", detail="Every item that an event names is in the catalogue.")
    return Check(
        name="Unknown items",
        status="warning" if found.events > MANY * found.of_events else "ok",
        detail=f"In the last week, {counted(found.events, 'event')} ({percent(found.events / found.of_events)}) named "
        f"{counted(found.items, 'item')} that the catalogue lacks, such as {_some(list(found.commonest)[:5])}.",
        advice="Lists learn nothing from those. Import the items, or if they are sizes or SKUs, give their item "
        "`alias_ids`, which mends the past too.",
    )


def _idle_types(types: Sequence[EventType]) -> Check:
    name, idle = (
        "Types that count for nothing",
        [each for each in types if each.uses.get("nothing", 0) > each.total / 2],
    )
    if not idle:
        return Check(name=name, status="ok", detail="Every type of event is put to some use.")
    events = counted(sum(each.uses["nothing"] for each in idle), "event")
    return Check(
        name=name,
        status="warning",
        detail=f"{_some([each.name for each in idle])}: {events} with no item, and neither a sale nor a refund.",
        advice="Send an `item_id` with them, or add the type to `BUTFOR_GOAL_EVENTS` if it is a sale.",
    )


def _sales(events: EventsReport, goal_events: Sequence[str]) -> Check:
    sales = [each for each in events.types if "goal" in each.uses]
    count, priced = sum(each.uses["goal"] for each in sales), sum(each.priced for each in sales)
    if not count:
        with_money = [each.name for each in events.types if each.priced]
        return Check(
            name="Sales",
            status="warning",
            detail=f"No event is of type {_some(goal_events)}, so an experiment would have nothing to count."
            + (f" Those of {_some(with_money)} do carry an amount." if with_money else ""),
            advice="Send every purchase, or add your type for it to `BUTFOR_GOAL_EVENTS` and `BUTFOR_REWARD_EVENTS`.",
        )
    if count - priced > MANY * count:
        detail = f"{count - priced:,} of {counted(count, 'sale')} have no amount, and so add no revenue."
        return Check(name="Sales", status="warning", detail=detail, advice="Send each line's total as `value`.")
    return Check(name="Sales", status="ok", detail=f"{priced:,} of {counted(count, 'sale')} have an amount.")


def _strays(results: Sequence[ExperimentResult]) -> Iterator[Check]:
    for result in results:
        if (counts := result.goal_event_counts) and counts.total:
            are_many = verdicts.many_of_nobody(result)
            yield Check(
                name="Purchases by nobody who was enrolled",
                status="warning" if are_many else "ok",
                detail=f"{counts.of_nobody:,} of {counts.total:,} during “{result.experiment}” were made under an id "
                "that never asked for a list, and count for no group.",
                advice="If guests log in before they buy, send `anonymous_id` beside `user_id`, or run "
                "`butfor import links FILE`. Either mends the past too."
                if are_many
                else None,
            )


def _unmatched(events: UnmatchedEvents) -> Check:
    are_many = events.unmatched > MANY * events.named
    return Check(
        name="Clicks on unknown lists",
        status="warning" if are_many else "ok",
        detail=f"Of the last hour's events that name a list, {events.unmatched:,} of {events.named:,} name one that is "
        "not in the log.",
        advice="Send the `recommendation_id` as the answer had it. A `test` request's is never logged."
        if are_many
        else None,
    )


def _some(names: Sequence[str]) -> str:
    return ", ".join(f"“{name}”" for name in names)
