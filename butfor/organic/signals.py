"""The history signals: the few figures about a history and an item that a version adds to its logits.

The main one is the organic network's score. But what people do by themselves need not be what they respond to when it
is recommended, so training may also weigh a few of the network's features, each by itself.
"""

import math

import numpy as np

from butfor.arrays import Floats, Ints, side_by_side
from butfor.compiled import Float32Cube, Int32Matrix, compiled
from butfor.organic.feature_loops import (
    FEATURE_COUNT,
    FIRST_OF_HISTORY,
    PreparedHistories,
    nearest_twins,
    put_features,
    revise_scores,
)
from butfor.organic.features import FEATURES, FeatureBuilder
from butfor.organic.item_arrays import ItemArrays
from butfor.organic.layers import Layers, new_workspace, put_scores
from butfor.organic.organic import GOAL, ScoringNetwork

ORGANIC_SCORE = "history"  # the signal that is the log of the chance that the person turns to the item next

# The signals besides the network's score, in the order in which `put_feature_signals` works them out.
FEATURE_SIGNALS = (
    "bought_before",  # log(1 + n), where n is the number of the person's goal events on the item
    "reordered",  # the logarithm of how often they have bought it, which is 0 up to once
    "in_last_visit",  # how much of their last visit was spent on the item itself
    "with_last_visit",  # how far beyond chance it goes with that visit's items, as a best seller goes with every visit
    "like_last_visit",  # how alike its words and attributes are to theirs
)
HISTORY_SIGNALS = ORGANIC_SCORE, *FEATURE_SIGNALS

_OWN_GOALS = FEATURES.index(f"own/kind_{GOAL}")
_OWN_IN_LAST_VISIT = FEATURES.index("own/last_visit")
_WITH_LAST_VISIT = FEATURES.index("visit/last_visit")
_WITH_ANY_VISIT = FEATURES.index("item/goes_with_any")
_LIKE_LAST_VISIT = FEATURES.index("alike/last_visit/exact")


def history_signals(histories: FeatureBuilder, candidates: Ints, network: ScoringNetwork) -> dict[str, Floats]:
    """Compute each of HISTORY_SIGNALS, by name, for a row of candidate items for each history.

    A signal is a figure that a model may add to its logits, such as the network's score or whether the person has
    bought the item. `candidates` is [histories, places] of item indices, and every signal has the same shape.

    The `network` must take FEATURES. Its score stands, but for two kinds of item that the history does not have.
    A new item gets only its share of that chance, and at least LEAST_OF_TWIN of the chance of the older item most like
    it. An item that is selling gets at least what its sales warrant.
    """
    if len(network.linear) != FEATURE_COUNT:
        raise ValueError("the network takes other features than FEATURES")
    tables = histories.tables
    items = tables.item_arrays
    described = side_by_side(candidates, nearest_twins(candidates, items)) if tables.twins else candidates
    signals = _signals(described, histories.prepared, items, histories.likeness(described), network.layers)
    by_name = dict(zip(HISTORY_SIGNALS, signals[..., : candidates.shape[1]], strict=True))
    if tables.revised:
        by_name[ORGANIC_SCORE] = revise_scores(signals[0], candidates, items, histories.prepared.own)
    return by_name


@compiled
def _signals(
    candidates: Int32Matrix, histories: PreparedHistories, items: ItemArrays, likeness: Float32Cube, layers: Layers
) -> Floats:
    """Work out each candidate's features, and from them its history signals, such as the network's score.

    The result is [HISTORY_SIGNALS, histories, places]. One history is finished before the next begins, so that its
    numbers stay in the processor's cache.
    """
    signals = np.empty((len(HISTORY_SIGNALS), *candidates.shape), np.float32)
    workspace = new_workspace(layers, candidates.shape[1])
    for history, indices in enumerate(candidates):
        put_features(workspace[0], indices, histories, history, items, likeness[history])
        put_feature_signals(signals[1:, history], workspace[0])
        put_scores(signals[0, history], layers, workspace, FEATURE_COUNT, FIRST_OF_HISTORY)
    return signals


def put_feature_signals(signals: Floats, features: Floats) -> None:
    """Derive from candidates' features the figures that a model may weigh by themselves, such as earlier purchases.

    `signals` is [FEATURE_SIGNALS, places], and `features` has a row of FEATURES for each place.
    """
    for place in range(signals.shape[1]):
        bought_before = features[place, _OWN_GOALS]
        beyond_chance = features[place, _WITH_LAST_VISIT] ** 2 - features[place, _WITH_ANY_VISIT] ** 2
        signals[0, place] = bought_before
        signals[1, place] = math.log(max(math.expm1(bought_before), 1)) if bought_before else 0
        signals[2, place] = features[place, _OWN_IN_LAST_VISIT]
        signals[3, place] = math.sqrt(max(beyond_chance, np.float32(0)))
        signals[4, place] = features[place, _LIKE_LAST_VISIT]
