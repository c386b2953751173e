"""Wherever an alias is sent, it means its item."""

from hypothesis import given
from hypothesis import strategies as st

from butfor.catalogue.aliases import owners_of
from butfor.catalogue.changes import upsert
from butfor.catalogue.loading import load_catalogue
from butfor.database.schema import item_changes
from butfor.log.reader import LogReader
from butfor.reports.stored import POPULAR
from butfor.times import HOUR, now
from butfor_trainer.data.reading import read_dataset
from tests.support import logs
from tests.support.files import events, items

IDS = st.sampled_from("abcde")


def test_after_any_upserts_every_reader_agrees_and_no_alias_means_an_alias(butfor):
    with butfor.opened() as (_, database):

        @given(st.lists(st.lists(st.tuples(IDS, st.lists(IDS, max_size=3)), min_size=1, max_size=3), max_size=4))
        def check(calls):
            with database.write() as connection:
                catalogue = load_catalogue(connection)
                for call in calls:
                    upsert(connection, "items", item_changes, [(id_, {"alias_ids": theirs}) for id_, theirs in call])
                    catalogue = load_catalogue(connection, catalogue)
                    owners = owners_of(connection, "abcde")
                    assert list(catalogue.resolve_aliases("abcde")) == [owners.get(id_, id_) for id_ in "abcde"]
                    assert dict(LogReader(connection, now()).aliases.rows()) == owners
                    assert not owners.keys() & owners.values()
                    assert len({owners.get(id_, id_) for id_ in call[-1][1]}) <= 1
                connection.rollback()

        check()


def test_the_log_is_read_by_todays_aliases_and_exported_as_it_was_sent(either):
    at = now() - 2 * HOUR
    either.load("events", f"user_id,item_id,type,value,order_id,timestamp\nu,MUG-B,purchase,10,7,{at}\n")
    either.load("events", "user_id,item_id\nv,MUG-R\nv,tray\nw,tray\nw,MUG-R\n")
    shown = logs.recommendation("u", ["mug", "tray"], timestamp=at - 1)
    logs.store(either, [shown], [logs.event("u", "purchase", "mug", at + 2 * HOUR, value=10, order_id="7")])
    either.load("items", "item_id,alias_ids\nmug,MUG-B|MUG-R\n")

    assert list(items(either)) == ["mug", "tray"]
    assert [row for row in events(either, "item_id", "value") if row[1]] == [("MUG-B", 10)]
    assert either.export("impressions")["item_id", "reward"].rows() == [("mug", 1), ("tray", 0)]
    with either.opened() as (settings, database), database.read() as connection:
        assert POPULAR.read(connection)[:2] == ["mug", "tray"]
        dataset, _ = read_dataset(LogReader(connection, now()), settings)
    assert sorted(dataset.items[n] for n in dataset.events.item) == ["mug"] * 3 + ["tray"] * 2
