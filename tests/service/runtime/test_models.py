import shutil

from butfor.model.store import ModelStore
from butfor_service.runtime.models import LoadedModels


def test_a_worker_serves_several_versions_and_keeps_the_one_before_for_a_rollback(shop):
    for _ in range(2):
        shop.run("train", "--method", "cause-avg", "--no-promote")
    with shop.opened() as (settings, database):
        models = LoadedModels(database, ModelStore(settings))

        def serve(active, *variants):
            models.update(active, variants)
            return [model and model.version for model in models.serving]

        assert serve(None, 3) == [None, 3]
        assert serve(1) == [1]
        assert serve(2) == [2]
        assert serve(2, 3) == [2, 3]
        shutil.rmtree(shop.folder / "home/models")
        assert serve(1) == [1]
        assert serve(3) == [1]  # it was let go, and cannot be loaded again


def test_after_a_restore_a_version_with_the_same_number_is_loaded_afresh(shop):
    with shop.opened() as (settings, database):
        models = LoadedModels(database, ModelStore(settings))
        assert [models.update(1), models.update(1)] == [True, False]
        [before] = models.serving
        assert models.update(1, restores=1)
        assert models.serving[0] is not before
