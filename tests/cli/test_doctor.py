"""`doctor`, and commands that are run in the wrong place or on a full disk."""

import json
import resource
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

from butfor.model.store import ModelStore
from butfor.times import HOUR, now
from tests.support import logs
from tests.support.servers import free_port


def complaints(butfor):
    result = butfor.call("doctor", "--json")
    found = json.loads(result.out)
    assert (result.status == 0) == found["ok"]
    assert all((each["status"] == "ok") == (each["advice"] is None) for each in found["checks"])
    return {each["name"]: f"{each['status']}: {each['detail']}" for each in found["checks"] if each["advice"]}


def test_doctor_finds_each_fault_and_says_what_to_do(on_postgres, redis, monkeypatch):
    butfor = logs.trained(on_postgres)
    butfor.settings["redis_url"] = redis.url
    assert complaints(butfor) == {}

    butfor.settings["epsilom"] = 0
    redis.call("REPLICAOF", "127.0.0.1", free_port())
    next(butfor.settings["home"].glob("models/*/*.npy")).write_bytes(b"torn")
    butfor.sql(
        f"ALTER DATABASE {butfor.settings['database_url'].rpartition('/')[2]} SET default_transaction_read_only = on"
    )
    monkeypatch.setattr("butfor_cli.checks.now", lambda: now() + HOUR)
    monkeypatch.setattr("butfor_cli.checks.LITTLE_SPACE", 1 << 60)
    found = complaints(butfor)
    expected = {"settings": "EPSILOM", "database": "read-only", "redis": "read only", "model store": "checksum"}
    for name, cause in (expected | {"disk": "GiB free", "clock": "failed: 3,600 s ahead"}).items():
        assert cause in found[name]
    assert "→ Did you mean BUTFOR_EPSILON?" in butfor.call("doctor").out

    butfor.settings["database_url"] = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/shop"
    assert "refused" in complaints(butfor)["database"]
    assert "hunter2" not in butfor.call("doctor").out
    butfor.settings["epsilon"] = 2
    assert list(complaints(butfor)) == ["settings"]


def test_with_no_home_a_command_warns_and_doctor_makes_none(butfor):
    assert "there is none" in complaints(butfor)["database"]
    assert not butfor.settings["home"].exists()
    for command in ["pause"], ["models", "list", "--json"], ["lift"]:
        new, known = butfor.call(*command), butfor.call(*command)
        assert (new.status, new.out) == (known.status, known.out)
        assert ("no butfor home" in new.err, "no butfor home" in known.err) == (True, False)
        shutil.rmtree(butfor.settings["home"])
    assert "no butfor home" not in butfor.call("import", "items", butfor.file(logs.catalogue())).err


@pytest.mark.parametrize(
    "command", ["export items out.parquet", "export impressions out.csv.gz", "export items -", "models list"]
)
def test_on_a_full_disk_there_is_one_line_and_nothing_half_written(butfor, trained_home, command):
    shutil.copytree(trained_home, butfor.settings["home"])
    for name in "out.parquet", "out.csv.gz":
        (butfor.folder / f".{name}.partial").symlink_to("/dev/full")
    with Path("/dev/full").open("w") as full:
        arguments = [sys.executable, "-m", "butfor_cli", *command.split()]
        done = subprocess.run(
            arguments, env=butfor.environment(), cwd=butfor.folder, stdout=full, stderr=subprocess.PIPE
        )
    assert (done.returncode, done.stderr.count(b"\n"), b"No space left" in done.stderr) == (1, 1, True), done.stderr
    assert not list(butfor.folder.glob("out.*"))


def test_training_leaves_no_half_of_a_model(butfor, trained_home):
    shutil.copytree(trained_home, butfor.settings["home"])
    save, usual = ModelStore.save, resource.getrlimit(resource.RLIMIT_FSIZE)

    def with_little_room(*arguments):
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, usual[1]))
        try:
            return save(*arguments)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, usual)

    with mock.patch.object(ModelStore, "save", with_little_room):
        assert "cannot write to the model store" in butfor.refusal("train", "--method", "cause-avg")
    butfor.sql("CREATE TRIGGER no BEFORE INSERT ON models BEGIN SELECT raise(ABORT, 'disk is full'); END")
    assert "disk is full" in butfor.refusal("train", "--method", "cause-avg")
    assert len(list(butfor.settings["home"].glob("models/*"))) == 1
