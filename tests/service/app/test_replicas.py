from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.servers import eventually


def test_replicas_that_share_only_servers_agree(on_postgres, redis, tmp_path, bucket):
    shared = {
        "database_url": on_postgres.settings["database_url"],
        "redis_url": redis.url,
        "model_url": "s3://shop/models",
        "epsilon": 0,
    }
    trainer, *replicas = (Butfor(tmp_path / name, **shared) for name in ("trainer", "first", "second"))
    logs.trained(trainer)
    with replicas[0].serve() as first, replicas[1].serve() as second:

        def view(service):
            answers = [service.recommend(f"u{n}") for n in range(20)]
            return [(a["arm"], a["model_version"], a["eligible"], a["items"]) for a in answers]

        trainer.run("train", "--method", "cause-avg", "--no-promote")
        trainer.run("models", "promote", 2)
        trainer.run("experiment", "start", "e", "--holdout", 0.5)
        first.post("/v1/items", {"items": [{"item_id": "i0", "available": False}]})
        first.feedback(*({"user_id": f"u{n}", "type": "click", "item_id": "i1"} for n in range(20)))
        expected = {("model", 2, 29), ("holdout", None, 29)}
        for service in first, second:
            eventually(lambda service=service: {seen[:3] for seen in view(service)} == expected)
        assert view(first) == view(second)

    trainer.run("train", "--method", "cause-avg", "--no-promote")
    trainer.run("models", "promote", 3)
    trainer.run("experiment", "stop")
    assert trainer.json("prune", "--older-than", "99d", "--keep-models", 0)["model_versions"] == 1
    bucket.invalidate_cache()
    # By their files, as SeaweedFS goes on listing a folder that has been emptied.
    assert len({file.rpartition("/")[0] for file in bucket.find("shop/models")}) == 2
