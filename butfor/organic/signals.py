"""What a history tells the heads about an item."""

from collections.abc import Callable
from typing import cast

import numpy as np

from butfor.arrays import Floats
from butfor.organic.features import FEATURES
from butfor.organic.organic import GOAL, ScoringNetwork

ORGANIC_SCORE = "history"  # the log of the chance that the item is what the person turns to next


def _column(features: Floats, name: str) -> Floats:
    return features[..., FEATURES.index(name)]


def _with_last_visit(features: Floats) -> Floats:
    """Only what is beyond chance, as a best seller goes with every visit, and says nothing of this one's purpose."""
    beyond = _column(features, "visit/last_visit") ** 2 - _column(features, "item/goes_with_any") ** 2
    return cast(Floats, np.sqrt(np.maximum(beyond, 0)))


def _reordered(features: Floats) -> Floats:
    """The log of how often it was bought, which is 0 up to once."""
    return np.log(np.maximum(np.expm1(_column(features, f"own/kind_{GOAL}")), 1))


# What people do by themselves need not be what they answer to. So a head may also weigh these, each by itself.
_FROM_FEATURES: dict[str, Callable[[Floats], Floats]] = {
    "bought_before": lambda features: _column(features, f"own/kind_{GOAL}"),
    "reordered": _reordered,
    "in_last_visit": lambda features: _column(features, "own/last_visit"),
    "with_last_visit": _with_last_visit,
    "like_last_visit": lambda features: _column(features, "alike/last_visit/exact"),
}
HISTORY_SIGNALS = ORGANIC_SCORE, *_FROM_FEATURES


def history_signals(features: Floats, network: ScoringNetwork) -> dict[str, Floats]:
    """Each of HISTORY_SIGNALS, from features [..., FEATURES]."""
    return {ORGANIC_SCORE: network.scores(features)} | {name: of(features) for name, of in _FROM_FEATURES.items()}
