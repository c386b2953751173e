import fsspec

from tests.support import logs
from tests.support.butfor import Butfor
from tests.support.servers import Server, eventually, free_port, program

KEYS = {
    "AWS_ACCESS_KEY_ID": "butfor",
    "AWS_SECRET_ACCESS_KEY": "butfor-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}


class S3(Server):
    """SeaweedFS."""

    def command(self):
        weed = program("weed", "micromamba create --prefix .tools --channel conda-forge seaweedfs")
        ports = [
            f"-{part}.port{kind}={free_port()}" for part in ("master", "volume", "filer") for kind in ("", ".grpc")
        ]
        s3 = ["-s3", f"-s3.port={self.port}", f"-s3.port.grpc={free_port()}", "-s3.port.iceberg=0"]
        return [
            weed,
            "server",
            f"-dir={self.folder}",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
            "-master.volumeSizeLimitMB=16",
            "-volume.max=50",
            "-master.raftHashicorp",
            *ports,
            *s3,
        ]


def test_replicas_that_share_only_servers_agree(on_postgres, redis, tmp_path, monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)
    with S3() as s3:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{s3.port}")
        bucket = fsspec.filesystem("s3")
        bucket.mkdir("shop")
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
