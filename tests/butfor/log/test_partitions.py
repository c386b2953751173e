from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from butfor.database.rows import insert_rows
from butfor.log.partitions import DAYS_AHEAD, create_daily_partitions
from butfor.log.reader import LogReader
from butfor.log.tables import recommendations
from butfor.times import DAY, date_of, now
from tests.support import logs
from tests.support.butfor import Butfor, in_format
from tests.support.servers import eventually

HOMES = "SELECT tableoid::regclass::text FROM recommendations ORDER BY timestamp"


def named(at):
    return (f"recommendations_{date_of(at):%Y%m%d}",)


def test_a_row_goes_to_its_days_table_or_else_to_the_spare_one(on_postgres):
    times = [now() + days * DAY for days in (-2, 0, DAYS_AHEAD - 1, DAYS_AHEAD + 2)]
    rows = [logs.recommendation("u", ["i"], timestamp=at) for at in times]
    for _ in range(2):
        logs.store(on_postgres, rows)
        with on_postgres.opened() as (_, database):
            create_daily_partitions(database, times[0] - DAY)  # too late for the first
    spare = ("recommendations_other_days",)
    assert on_postgres.sql(HOMES) == [spare, named(times[1]), named(times[2]), spare]


def test_the_service_makes_the_coming_days(on_postgres):
    on_postgres.sql(f"DROP TABLE {named(now() + DAY)[0]}")
    with on_postgres.serve():
        eventually(lambda: on_postgres.sql("SELECT to_regclass(:name)", name=named(now() + DAY)[0])[0][0])


def test_an_upgrade_does_not_copy_the_recommendations(tmp_path, postgres):
    butfor, rows = Butfor(tmp_path, database_url=postgres.new_database()), [logs.recommendation("u", ["i"], 2 * DAY)]
    rows.append(logs.recommendation("u", ["i"], -DAY))  # for a day that has not begun
    with in_format(butfor, "0001") as connection:
        for row in rows:
            connection.execute(recommendations.insert(), row)
        file = connection.exec_driver_sql("SELECT pg_relation_filenode('recommendations')").scalar()
    butfor.run("migrate")
    [today] = named(now())
    assert butfor.sql("SELECT pg_relation_filenode(:name)", name=today) == [(file,)]
    logs.store(butfor, [*rows, logs.recommendation("u", ["i"], 0)])
    assert butfor.sql(HOMES) == [(today,), (today,), ("recommendations_other_days",)]
    with butfor.opened() as (_, database):
        create_daily_partitions(database, now() - DAY)  # that table has yesterday too
    assert butfor.json("archive", "--older-than", "1s")["recommendations"] == 1


@pytest.mark.parametrize("command", ["archive", "prune"])
def test_a_day_leaves_by_a_drop_which_waits_for_readers_and_holds_up_no_write(on_postgres, command):
    old = logs.recommendation("u", ["i"], 3 * DAY)
    with on_postgres.opened() as (settings, database), ThreadPoolExecutor(1) as other:
        create_daily_partitions(database, old["timestamp"])
        logs.store(on_postgres, [old])
        with database.read() as connection:
            connection.exec_driver_sql("SELECT FROM state")
            leaving = other.submit(on_postgres.json, command, "--older-than", "1d")
            eventually(lambda: connection.exec_driver_sql("SELECT FROM pg_locks WHERE NOT granted").rowcount)
            with database.write() as writing:
                insert_rows(writing, recommendations, [logs.recommendation("new", ["i"], 0)])
            lists = pl.concat(LogReader(connection, now()).recommendations(settings.reward_rule, 0))
            assert lists["user_id"].to_list() == ["u"]
        assert leaving.result()["recommendations"] == 1
    assert on_postgres.sql("SELECT to_regclass(:name)", name=named(old["timestamp"])[0]) == [(None,)]


def test_grants_pass_on_and_a_users_view_of_the_old_table_stops_nothing(tmp_path, postgres):
    butfor = Butfor(tmp_path, database_url=postgres.new_database())
    with in_format(butfor, "0001") as connection:
        connection.exec_driver_sql("GRANT SELECT ON recommendations TO pg_monitor")
        connection.exec_driver_sql("CREATE VIEW theirs AS TABLE recommendations")
    butfor.run("migrate")
    assert butfor.sql("SELECT has_table_privilege('pg_monitor', 'recommendations', 'SELECT')") == [(True,)]
    assert butfor.json("prune", "--older-than", "1d")["recommendations"] == 0
