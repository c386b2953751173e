from unittest import mock

from butfor.retention.pruning import prune_all
from butfor.times import DAY
from tests.support import logs
from tests.support.experiments import planted


def test_pruning_changes_no_result_and_spares_a_running_experiment(either):
    planted(either, 1, users=600)
    either.load("impressions", "user_id,item_id,reward,timestamp\nu,i,1,2001-01-01\nu,i,1,\n")
    logs.store(either, [logs.recommendation("u", ["i"], ago) for ago in (9 * DAY, DAY)])
    assert "running experiment" in either.refusal("prune", "--older-than", "5d")
    either.run("experiment", "stop")
    before = either.json("lift")
    deleted = either.json("prune", "--older-than", "5d")
    assert (deleted["recommendations"], deleted["imported_impressions"]) == (1, 1)
    assert either.export("events").is_empty()
    assert either.json("lift")["comparisons"] == before["comparisons"]
    assert either.export("enrolments").height == 600


def test_the_log_and_the_catalogue_are_pruned_under_one_import_lock(butfor):
    with butfor.opened() as (settings, database), mock.patch.object(database, "lock", wraps=database.lock) as lock:
        deleted = prune_all(database, settings, before=DAY, keep_models=5)
    assert lock.call_args_list.count(mock.call("import")) == 1
    assert list(deleted) == ["recommendations", "events", "imported_impressions", "catalogue_changes", "model_versions"]
