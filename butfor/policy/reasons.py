"""The reason why an item is in a list: the part of the model without which the item's score would fall most."""

from collections.abc import Collection, Sequence

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.model.embeddings import UserProfile
from butfor.model.model import OUTCOME
from butfor.model.tables import dots
from butfor.organic.features import FEATURES, FeatureBuilder
from butfor.organic.organic import ScoringNetwork
from butfor.organic.signals import ORGANIC_SCORE
from butfor.policy.query import Query
from butfor.policy.ranker import Reason, ReasonKind
from butfor.policy.scoring import QueryScorer

# The organic model's neighbour tables that stand for each kind of link between two items.
LINKS: dict[ReasonKind, tuple[str, ...]] = {
    "goes_with": ("person", "visit", "two_steps"),
    "follows": ("follows",),
    "alike": ("alike",),
}
_LINKING_TABLES = frozenset().union(*LINKS.values())
_LEAST_GAIN = 1e-6  # in the logit; an item that nothing has raised by more than this is `trending`


def find_reasons(query: Query, items: Sequence[int], query_scorer: QueryScorer) -> list[Reason]:
    """Return the main reason why each of these items, given by index, is recommended for a query.

    An item of the user's history is `seen_before`. For any other, the reason is what raises its logit most: the user's
    `taste`, or a kind of link from an item of the history. If nothing about the user raises it, it is `trending`.
    """
    scorer = query_scorer.scorer
    indices = np.array(items, int)
    blend = scorer.blend(OUTCOME)

    gains: dict[ReasonKind, Floats] = {"trending": np.full(len(items), _LEAST_GAIN)}
    linked_from: dict[ReasonKind, Ints] = {}
    if blend.vectors:
        [profile] = query_scorer.profiles([query])
        user_vector, stranger_vector = scorer.embeddings.users(OUTCOME, [profile, UserProfile()])
        gains["taste"] = dots(user_vector - stranger_vector, scorer.embeddings.items(OUTCOME, indices))

    history = query_scorer.histories([query])
    if scorer.network and history and len(history.latest.columns):
        weight = blend.signals.get(ORGANIC_SCORE, 0)
        for kind, tables in LINKS.items():
            linked_from[kind], is_linked = history.strongest_links(indices, tables)
            gains[kind] = is_linked * weight * _gain_from_tables(tables, history, indices, network=scorer.network)

    ids = scorer.catalogue.ids
    seen_ids = {event.item_id for event in query.history}
    kinds = list(gains)
    strongest_kinds = np.argmax(list(gains.values()), axis=0)
    reasons = []
    for position, index in enumerate(items):
        kind = kinds[strongest_kinds[position]]
        if ids[index] in seen_ids:
            reasons.append(Reason(kind="seen_before", item_id=ids[index]))
        elif kind in linked_from:
            reasons.append(Reason(kind=kind, item_id=ids[linked_from[kind][position]]))
        else:
            reasons.append(Reason(kind=kind, item_id=None))
    return reasons


def _gain_from_tables(tables: Sequence[str], history: FeatureBuilder, indices: Ints, network: ScoringNetwork) -> Floats:
    """Return how much the named neighbour tables raise each item's organic score, for a batch of one history.

    It is the mean of what they add when they are the only tables, and of what they add on top of all the others.
    """
    [features] = history.features(indices[None])
    table_of_feature = [name.split("/")[0] for name in FEATURES]

    def score_without(dropped: Collection[str]) -> Floats:
        is_kept = np.array([table not in dropped for table in table_of_feature], np.float32)
        return network.scores(features * is_kept)

    alone = score_without(_LINKING_TABLES - set(tables)) - score_without(_LINKING_TABLES)
    on_top = score_without(()) - score_without(tables)
    mean: Floats = (alone + on_top) / 2
    return mean
