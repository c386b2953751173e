import pytest

from butfor.times import DAY, now, rfc3339
from tests.support import logs
from tests.support.logs import clicks


@pytest.mark.parametrize("kept_in", ["sqlite", "postgres", "redis"])
def test_feedback_moves_the_next_list_on_any_worker(request, kept_in):
    butfor = (
        logs.trained(request.getfixturevalue("on_postgres"))
        if kept_in == "postgres"
        else request.getfixturevalue("shop")
    )
    if kept_in == "redis":
        butfor.settings["redis_url"] = request.getfixturevalue("redis").url
    with butfor.serve(workers=2, epsilon=0) as service:
        service.http.headers["Connection"] = "close"
        service.feedback(*clicks("new even", 0, 2, 4), *clicks("new odd", 1, 3, 5))
        for _ in range(5):
            assert [logs.evens(service.items(user, k=5)) for user in ("new even", "new odd")] == [5, 0]

        def score():
            return service.recommend("u2", candidates=["i9"])["items"][0]["score"]

        before = score()
        service.feedback(
            *clicks("u2", 1, type="view"),
            *clicks("u2", 3, value=-1),
            *clicks("u2", 5, timestamp=rfc3339(now() - 30 * DAY)),
        )
        assert score() == before
        service.feedback(*clicks("u2", 1, 3))
        assert (moved := score()) > before
        service.feedback(*clicks("u2", *[4] * 50, type="view"))
        assert score() == moved

        butfor.load("events", "user_id,item_id,type,timestamp\nu2,i7,purchase,2015-01-01\n")
        few = [f"i{n}" for n in range(1, 9, 2)]
        assert sorted(service.items("u2", candidates=few, exclude_seen=["purchase"])) == ["i1", "i3", "i5"]
        assert service.items("u2", candidates=few, exclude_seen=["purchase", "click"]) == []
