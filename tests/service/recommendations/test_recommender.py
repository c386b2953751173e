from concurrent.futures import ThreadPoolExecutor

import pytest

from butfor_cli.scoring import opened_model
from butfor_service.recommendations.schemas import LoggedRecommendation, Recommendation
from tests.support import logs
from tests.support.versions import described_model, install


def test_an_answer_is_the_contract_and_is_logged_as_it_was_sent(service):
    request = {"k": 3, "placement": "home", "context": {"device": "phone", "width": 390, "ad": None}}
    answer = service.recommend("u2", **request)
    Recommendation.model_validate(answer, strict=True, extra="forbid")
    expected = {
        "arm": "model",
        "ranker": "model",
        "model_version": 1,
        "objective": "outcome",
        "calibrated": True,
        "eligible": 30,
    }
    assert answer.items() >= expected.items()
    assert [item["position"] for item in answer["items"]] == [1, 2, 3]
    assert logs.evens(item["item_id"] for item in answer["items"]) == 3
    logged = service.http.get(f"/v1/recommendations/{answer['recommendation_id']}").json()
    LoggedRecommendation.model_validate(logged, strict=True, extra="forbid")
    assert logged.items() >= answer.items()
    assert logged["request"] == {"user_id": "u2", **request}
    assert service.http.get("/v1/recommendations/none").status_code == 404


@pytest.mark.parametrize("user_id", ["u3", "a stranger"])
def test_scores_are_those_of_predict_and_recommend(service, user_id):
    items = service.recommend(user_id)["items"]
    file = service.butfor.file("user_id,item_id\n" + "".join(f"{user_id},{item['item_id']}\n" for item in items))
    scores = [item["score"] for item in items]
    assert scores == sorted(scores, reverse=True)
    assert service.butfor.csv("predict", file)["score"].cast(float).to_list() == pytest.approx(scores, abs=1e-12)
    assert service.butfor.csv("recommend", "--users", file)["item_id"].to_list() == [item["item_id"] for item in items]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"candidates": ["i1", "i2", "i3", "i3", "not ours"]}, {"i1", "i2", "i3"}),
        ({"candidates": ["i1", "i2"], "exclude": ["i2", "i9"]}, {"i1"}),
        ({"candidates": []}, set()),
        ({"filter": {"side": ["odd"], "price": {"gte": 10, "lte": 13}}}, {"i11", "i13"}),
        ({"filter": {"side": {"not": ["odd", "even"]}}}, set()),
        ({"filter": {"price": 7}}, {"i7"}),
        ({"candidates": ["i1", "i2"], "similar_to": "i1"}, {"i2"}),
    ],
)
def test_a_list_is_the_eligible_items_when_they_are_few(service, request_, expected):
    answer = service.recommend("u2", **request_)
    assert sorted(item["item_id"] for item in answer["items"]) == sorted(expected)
    assert answer["eligible"] == len(expected)


def test_similar_items_are_alike_whoever_asks(service):
    assert logs.evens(service.items("u2", similar_to="i1", k=5)) == 0
    assert service.items("u2", similar_to="not ours") == service.items("u2")


def test_explain_gives_the_papers_exposure_shift(service):
    [item] = service.recommend("u2", k=1, explain=True)["items"]
    with service.butfor.inside(), opened_model(None) as offline:
        model = offline.model
    user, row = model.users.find(["u2"])[0], model.items.find([item["item_id"]])[0]
    control, treatment = model.predictions["control"], model.predictions["treatment"]
    assert item["exposure_shift"] == pytest.approx(
        (treatment.items[row] - control.items[row]) @ control.users[user], abs=1e-6
    )
    assert item["outcome"] == item["score"]


def test_an_objective_that_is_not_modelled_falls_back_and_says_so(service):
    answer = service.recommend(objective="incremental")
    assert answer["objective"] == "outcome"
    assert "incremental" in answer["note"]
    assert service.metric("objective_fallbacks_total") == 1
    assert "not ranked by it" in service.butfor.call("recommend", "--objective", "incremental").err


def test_requests_that_share_a_batch_each_get_their_own_answer(service):
    requests = [
        {"user_id": f"u{n}", "k": 1 + n % 7, "exclude": [f"i{n % 30}"]}
        | [{}, {"filter": {"side": "odd"}}, {"similar_to": "i4"}][n % 3]
        for n in range(60)
    ]
    with ThreadPoolExecutor(20) as pool:
        together = list(pool.map(lambda request: service.items(**request), requests))
    assert together == [service.items(**request) for request in requests]


def test_with_no_model_lists_are_the_baseline_then_popular_items(either):
    either.load("items", logs.catalogue())
    either.load("events", "user_id,item_id\na,i7\nb,i7\nc,i8\n")
    with either.serve(epsilon=0) as service:
        assert service.http.get("/readyz").status_code == 200
        answer = service.recommend(k=4, baseline=["i3", "not ours", "i3", "i8"], explain=True)
        assert [item["item_id"] for item in answer["items"]] == ["i3", "i8", "i7", "i0"]
        assert (answer["ranker"], answer["model_version"], answer["items"][0]["score"]) == ("baseline", None, None)
        assert service.recommend()["ranker"] == "popular"
        assert service.items(k=2, exclude=["i8"]) == ["i7", "i0"]
        assert either.export("impressions").height == 4 + 10 + 2


def test_the_baseline_arm_gets_its_own_list_and_no_more(shop):
    with shop.serve(default_arm="baseline", epsilon=1) as service:
        answer = service.recommend(baseline=["i3", "i4", "i5"], exclude=["i4"])
        assert [(i["item_id"], i["propensity"], i["explored"]) for i in answer["items"]] == [
            ("i3", 1, False),
            ("i5", 1, False),
        ]
        assert (answer["arm"], answer["ranker"], answer["model_version"]) == ("baseline", "baseline", None)
        assert service.items(baseline=[]) == []
        assert len(service.items()) == 10


def test_a_list_ordered_by_likeness_does_not_claim_the_objective_that_was_asked_for(butfor):
    install(butfor, described_model())
    with butfor.serve(epsilon=0) as service:
        similar = service.recommend(objective="incremental", similar_to="i1")
        assert similar["objective"] == "outcome"
        assert similar["items"] == service.recommend(similar_to="i1")["items"]
        assert "likeness" in similar["note"]
        assert service.http.get(f"/v1/recommendations/{similar['recommendation_id']}").json()["objective"] == "outcome"
        assert service.recommend(objective="incremental", similar_to="not ours")["objective"] == "incremental"
        assert service.metric("objective_fallbacks_total") == 0
