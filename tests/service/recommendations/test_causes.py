"""The objective `auto`, trials and their explanations, as callers, metrics and the console see them."""

import pytest

from butfor_client import Butfor as Client
from butfor_service.recommendations.schemas import LoggedRecommendation, Recommendation
from tests.support.browsers import chromium
from tests.support.butfor import Butfor
from tests.support.consoles import PHONE, Tab, words
from tests.support.versions import described_model, install


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """Half of its lists are trials, and none is a uniform draw."""
    butfor = Butfor(tmp_path_factory.mktemp("causes"), epsilon=0, trials=0.5, currency="EUR")
    with install(butfor, described_model()).serve() as running:
        running.place("home", k=3)
        running.place("cart", k=3, objective="auto")
        running.place("top", ranker="popular")
        yield running


@pytest.mark.parametrize(
    ("fields", "used"),
    [
        ({"placement": "home"}, "incremental_value"),
        ({"placement": "home", "objective": "auto"}, "incremental_value"),
        ({"placement": "home", "objective": "outcome"}, "outcome"),
        ({"placement": "home", "similar_to": "i1"}, "outcome"),
        ({"placement": "home", "only_seen": ["purchase"]}, "outcome"),
        ({"placement": "home", "mode": "rerank", "candidates": ["i1", "i2"]}, "outcome"),
        ({"placement": "home", "ranker": "popular"}, "outcome"),
        ({"placement": "cart"}, "outcome"),
        ({"placement": "cart", "objective": "incremental"}, "incremental"),
    ],
)
def test_an_answer_names_the_objective_that_was_used_and_auto_needs_no_note(service, fields, used):
    answer = service.recommend(test=True, explain=True, **fields)
    Recommendation.model_validate(answer, strict=True, extra="forbid")
    assert (answer["objective"], answer.get("note")) == (used, None)


def test_the_python_client_has_take_and_displaced(service):
    with Client(service.url, "", timeout=20) as client:
        shown = client.recommend(user_id="u1", placement="home", objective="auto", explain=True, test=True)
    assert len(shown.items) == 3
    for item in shown.items:
        value = int(item.item_id[1:]) + 1
        assert item.score == pytest.approx(item.take * (value - item.displaced), rel=1e-4)


def test_trials_are_counted_and_logged_as_trials_and_never_as_uniform_draws(service):
    answers = [service.recommend(f"n{n}", placement="home", basket=["i0"]) for n in range(40)]
    trials = 0
    for answer in answers:
        logged = service.http.get(f"/v1/recommendations/{answer['recommendation_id']}").json()
        LoggedRecommendation.model_validate(logged, strict=True, extra="forbid")
        is_trial = logged.get("trial", False)
        assert [item["explored"] for item in answer["items"]] == [is_trial] * 3
        assert (logged["possible"].index([item["item_id"] for item in answer["items"]]) > 0) == is_trial
        assert sum(logged["chances"]) == pytest.approx(1)
        trials += is_trial

    assert 0 < service.metric("trials_total") == trials < 40
    counted = [service.metric("impressions_total", source=source) for source in ("trial", "control", "uniform")]
    assert counted == [3 * trials, 3 * (40 - trials), 0]
    assert (service.metric("exploration_trials"), service.metric("model_ready_placements")) == (0.5, 1)
    assert service.metric("objective_fallbacks_total") == 0


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("", "ranks lists by what they cause at “home”"),
        ("/models", "+0.30 EUR (+0.10 to +0.50) +300 EUR (+100 to +500)"),
        ("/models", "too few to tell. It needs about 12,000 more lists. – –"),
        (
            "/models",
            "Thing 7 Bought from 1.2% of lists. A sale brings 8.00 EUR and replaces about 2.40 EUR. 0.40% → 31%",
        ),
        ("/placements", "It needs about 16,000 more lists. Expected gain: between −0.10 and +0.70 EUR a list"),
        ("/placements", "does not apply No model orders its lists."),
        ("/placement?name=home", "This list is ranked by what it causes."),
        ("/placement?name=new", "none of its lists yet"),
        ("?user_id=u1&placement=home", "A sale replaces about"),
    ],
)
def test_the_console_says_where_each_placement_stands(service, path, said):
    assert said in words(service.http.get(f"/dashboard{path}"))


def test_those_pages_are_accessible_on_a_phone_in_the_dark(service):
    with chromium() as browser:
        tab = Tab(browser, service, color_scheme="dark", **PHONE)
        for path in "/models", "/placements", "/placement?name=home":
            tab.open(path)
            assert tab.faults() == [], path
