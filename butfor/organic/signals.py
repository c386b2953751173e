"""What a history tells the heads about an item."""

from butfor.arrays import Floats
from butfor.organic.organic import GOAL, Network
from butfor.organic.outlook import FEATURES

ORGANIC_SCORE = "history"  # the log of the chance that the item is what the person turns to next
# Showing an item may do more, or less, for one that the person knows already than their own habits suggest.
_FAMILIARITY = {"bought_before": FEATURES.index(f"own/kind_{GOAL}"), "in_last_visit": FEATURES.index("own/last_visit")}
HISTORY_SIGNALS = ORGANIC_SCORE, *_FAMILIARITY


def history_signals(features: Floats, network: Network) -> dict[str, Floats]:
    """Each of HISTORY_SIGNALS, from features [..., FEATURES]."""
    return {ORGANIC_SCORE: network.scores(features)} | {name: features[..., n] for name, n in _FAMILIARITY.items()}
