from concurrent.futures import ThreadPoolExecutor

from butfor_service.feedback.recorder import COMMIT_ROWS


def test_an_event_id_counts_once(service):
    purchase = {"user_id": 77, "type": "purchase", "item_id": "i2", "value": 39.8, "event_id": "77-1"}
    assert service.feedback(purchase, purchase) == {"accepted": 2}
    service.feedback(purchase | {"value": 1})
    assert service.butfor.export("events").filter(user_id="77")["value"].to_list() == [39.8]


def test_an_event_for_a_recommendation_that_never_was_is_kept_as_unmatched(service):
    real = service.recommend("w")["recommendation_id"]
    service.feedback(
        *({"user_id": "w", "type": "click", "item_id": "i1", "recommendation_id": id_} for id_ in (real, "made up"))
    )
    assert service.http.get("/v1/lift").json()["exploration"]["unmatched_events"] == {"named": 2, "unmatched": 1}


def test_large_calls_are_many_small_commits(on_postgres):
    with on_postgres.serve() as service, ThreadPoolExecutor(12) as pool:
        sizes = [10_000, *[150, 90] * 12]
        calls = [[{"user_id": f"u{n}", "type": "view"}] * size for n, size in enumerate(sizes)]
        assert [each["accepted"] for each in pool.map(lambda events: service.feedback(*events), calls)] == sizes
    commits = [rows for (rows,) in on_postgres.sql("SELECT count(*) FROM events GROUP BY xmin::text")]
    assert (sum(commits), max(commits)) == (sum(sizes), COMMIT_ROWS)
