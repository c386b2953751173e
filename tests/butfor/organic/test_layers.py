import numpy as np
import pytest

from butfor.log.event import HistoryEvent
from butfor.model.scorer import Scorer
from butfor.organic.features import FEATURES
from butfor.organic.organic import ScoringNetwork
from butfor.organic.signals import ORGANIC_SCORE, history_signals
from butfor.policy.query import Shopper
from butfor.policy.scoring import QueryScorer
from butfor.times import DAY
from tests.support.models import catalogue_for, organic_model
from tests.support.policies import query_for


def random_network(width, first_units, second_units, rng):
    shapes = {
        "linear": width,
        "first": (width, first_units),
        "first_bias": first_units,
        "second": (first_units, second_units),
        "second_bias": second_units,
        "last": second_units,
        "last_bias": 1,
    }
    arrays = {name: rng.normal(0, 0.3, shape).astype(np.float32) for name, shape in shapes.items()}
    return ScoringNetwork(lowest=-rng.random(width), highest=rng.random(width), **arrays)


def plain_scores(network, features):
    hidden = np.maximum(features.clip(network.lowest, network.highest) @ network.first + network.first_bias, 0)
    hidden = np.maximum(hidden @ network.second + network.second_bias, 0)
    return features @ network.linear + hidden @ network.last + network.last_bias


@pytest.mark.parametrize("sizes", [(1, 1, 1), (74, 64, 32), (33, 70, 40)])
@pytest.mark.parametrize("rows", [0, 1, 4, 7])
def test_a_network_of_any_size_gives_the_scores_of_its_formula(sizes, rows):
    rng = np.random.default_rng(rows)
    network = random_network(*sizes, rng)
    features = rng.normal(size=(2, rows, sizes[0]))
    np.testing.assert_allclose(network.scores(features), plain_scores(network, features), atol=1e-4)


def test_candidates_get_the_scores_of_their_features_and_exactly_the_same_in_any_batch():
    model = organic_model()
    network = random_network(len(FEATURES), 64, 32, np.random.default_rng(0))
    users = [Shopper("u", [HistoryEvent(n, "click", f"i{n}") for n in range(count)]) for count in (5, 0, 2)]
    histories = QueryScorer(Scorer(model, catalogue_for(model))).histories([query_for({}, user, DAY) for user in users])
    candidates = np.tile(np.arange(-1, 20), (3, 1))

    scores = history_signals(histories, candidates, network)[ORGANIC_SCORE]
    np.testing.assert_allclose(scores, plain_scores(network, histories.features(candidates)), atol=1e-4)
    alone = history_signals(histories.take([2]), candidates[2:, 3:], network)[ORGANIC_SCORE]
    assert alone.tolist() == scores[2:, 3:].tolist()
