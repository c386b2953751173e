"""A Redis that answers, but wrongly, costs no event."""

import asyncio

import pytest

from butfor.errors import ButforError, UnavailableError
from butfor_service.history.cache import HistoryCache
from butfor_service.history.redis import check_redis
from tests.support.logs import clicks
from tests.support.servers import Redis, eventually, free_port


def test_one_that_is_read_only_or_full_or_emptied(shop, redis):
    def recent(service):
        return [int(id_[1:]) for id_ in service.items("new", ranker="recent")]

    shop.settings["redis_url"] = redis.url
    with shop.serve() as told, shop.serve() as asked:
        told.feedback(*clicks("new", 0))
        expected = [0]
        for fail, mend in (
            (["REPLICAOF", "127.0.0.1", free_port()], ["REPLICAOF", "NO", "ONE"]),
            (["CONFIG", "SET", "maxmemory", 1], ["CONFIG", "SET", "maxmemory", 0]),
            (["FLUSHALL"], ["PING"]),
        ):
            eventually(lambda: recent(asked) == expected and redis.call("KEYS", "*/stored:new"))
            redis.call(*fail)
            expected.insert(0, len(expected))
            told.feedback(*clicks("new", expected[0]))
            assert recent(asked) == expected
            redis.call(*mend)
            eventually(lambda fail=fail: fail == ["FLUSHALL"] or not redis.call("KEYS", "*/stored:new"))
        assert redis.call("KEYS", "*/stored:new")


def test_a_cluster_is_refused_at_the_start_and_not_believed_later():
    async def read():
        await HistoryCache(cluster.url, 20, "test").read(["u"])

    with Redis("--cluster-enabled", "yes", "--cluster-port", str(free_port())) as cluster:
        cluster.call("CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        with pytest.raises(ButforError, match="Redis Cluster"):
            check_redis(cluster.url)
        eventually(lambda: b"cluster_state:ok" in cluster.call("CLUSTER", "INFO"))
        with pytest.raises(UnavailableError):
            asyncio.run(read())


def test_a_wrong_option_is_refused_at_the_start(butfor, redis):
    for option in "timeout=5", "protocol=9", "db=x", "db=99", "encoding=bogus", "credential_provider=x":
        with pytest.raises(ButforError, match="BUTFOR_REDIS_URL"):
            check_redis(f"{redis.url}?{option}")
    butfor.settings["redis_url"] = f"{redis.url}?timeout=5"
    assert "'timeout'" in butfor.refusal("serve", "--port", free_port())
