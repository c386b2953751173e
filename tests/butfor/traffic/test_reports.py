"""The reports on events and placements."""

from butfor.log.reader import LogReader
from butfor.times import DAY, date_of, now
from butfor.traffic.events import read_events_report
from butfor.traffic.placements import read_placements_report
from tests.support import logs


def test_they_count_by_day_and_by_use_and_the_archive_changes_nothing(either):
    either.load("items", "item_id,alias_ids\ni1,small\ni2,\n")
    at = now() - 3 * DAY
    lists = [logs.recommendation("u", ["i1", "i2"], timestamp=at + n, placement="home") for n in range(4)]
    lists += logs.recommendation("v", [], timestamp=at, placement="home"), logs.recommendation("w", ["i1"], ago=0)
    events = [
        logs.event("u", "Click", "small", at + 9, recommendation_id=lists[0]["recommendation_id"]),
        logs.event("u", "purchase", "i2", at + 9, value=5),
        logs.event("u", "purchase", "i2", at - DAY, value=-5),
        logs.event("u", "login", None, at, anonymous_id="cookie"),
        logs.event("u", "search", None, at),
        logs.event("u", "view", "unheard of", at),
        logs.event("u", "view", "long ago", at - 40 * DAY),
    ]
    logs.store(either, lists, events)

    def reports():
        with either.opened() as (settings, database), database.read() as connection:
            log = LogReader(connection, now())
            return read_events_report(log, settings), read_placements_report(log, settings)

    found, traffic = before = reports()
    assert {each.name: each.uses for each in found.types} == {
        "purchase": {"goal": 1, "refund": 1},
        "click": {"reward": 1},
        "login": {"link": 1},
        "search": {"nothing": 1},
        "view": {"history": 1},
    }
    assert (found.last_day, found.types[0].by_day[-3:], found.by_feedback) == (date_of(at), [0, 1, 1], 6)
    assert (found.unknown_items.commonest, found.unknown_items.of_events) == ({"unheard of": 1}, 4)
    home, unnamed = traffic.placements
    assert (home.lists_by_day[-4], home.sampled_lists, home.clicked_lists, home.sampled_items) == (5, 4, 1, 8)
    assert (unnamed.name, unnamed.sampled_items, unnamed.clicked_items) == (None, 1, 0)

    assert either.json("archive", "--older-than", "1d")["events"]
    assert reports() == before
