"""What a history tells the heads about an item."""

from butfor.arrays import Floats
from butfor.organic.organic import GOAL, Network
from butfor.organic.outlook import FEATURES

ORGANIC_SCORE = "history"  # the log of the chance that the item is what the person turns to next
# What people do by themselves need not be what they answer to. So a head may also weigh these features by itself.
_FEATURES = {
    "bought_before": f"own/kind_{GOAL}",
    "in_last_visit": "own/last_visit",
    "with_last_visit": "visit/last_visit",
    "like_last_visit": "alike/last_visit/exact",
    "returned_to": "item/returned_to",  # how often one look at the item leads to more in the same visit
}
_COLUMNS = {name: FEATURES.index(feature) for name, feature in _FEATURES.items()}
HISTORY_SIGNALS = ORGANIC_SCORE, *_COLUMNS


def history_signals(features: Floats, network: Network) -> dict[str, Floats]:
    """Each of HISTORY_SIGNALS, from features [..., FEATURES]."""
    return {ORGANIC_SCORE: network.scores(features)} | {name: features[..., n] for name, n in _COLUMNS.items()}
