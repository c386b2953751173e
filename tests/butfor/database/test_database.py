import subprocess
import sys

import psycopg
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from butfor.database.database import BusyError
from butfor.database.schema import VERSION, metadata
from tests.support.butfor import Butfor
from tests.support.servers import free_port


def test_the_migrations_build_the_schema(either):
    with either.opened() as (_, database), database.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        assert database.version() == VERSION
    assert either.json("migrate") == {"from": VERSION, "to": VERSION}


def test_sqlite_is_durable(butfor):
    assert (butfor.sql("PRAGMA journal_mode"), butfor.sql("PRAGMA synchronous")) == ([("wal",)], [(2,)])


def test_processes_that_start_together_make_one_database(butfor):
    command = [sys.executable, "-m", "butfor_cli", "pause"]
    started = [subprocess.Popen(command, env=butfor.environment(), stdout=subprocess.DEVNULL) for _ in range(3)]
    assert [process.wait() for process in started] == [0] * 3
    assert butfor.sql("SELECT revision FROM state") == [(3,)]


def test_postgres_is_upgraded_only_by_migrate(tmp_path, postgres):
    url = postgres.new_database().replace("postgresql://", "postgres://") + "?sslmode=disable"
    butfor = Butfor(tmp_path, database_url=url)
    assert "butfor migrate" in butfor.refusal("models", "list")
    butfor.run("migrate")
    assert butfor.json("models", "list") == []


def test_a_database_from_a_newer_release_is_left_alone(either):
    either.sql("UPDATE alembic_version SET version_num = '9999'")
    assert "newer butfor" in either.refusal("migrate")


def test_an_unreachable_database_is_one_line_without_the_password(tmp_path):
    butfor = Butfor(tmp_path, database_url=f"postgresql://me:hunter2@127.0.0.1:{free_port()}/shop")
    message = butfor.refusal("models", "list")
    assert "refused" in message
    assert "hunter2" not in message
    assert message.count("\n") == 1


def test_a_lock_has_one_holder(either):
    with either.opened() as (_, database):
        with database.lock("training"), pytest.raises(BusyError), database.lock("training"):
            pass
        with database.lock("training"):
            assert "another training" in either.refusal("train")


def test_a_database_that_cannot_hold_every_id_is_refused(tmp_path, postgres):
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute("CREATE DATABASE latin ENCODING LATIN1 TEMPLATE template0")
    assert "UTF8" in Butfor(tmp_path, database_url=postgres.url("latin")).refusal("migrate")
