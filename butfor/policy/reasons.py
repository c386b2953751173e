"""Why an item is in a list: the part of the model without which its score would fall most."""

from collections.abc import Collection, Sequence

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.model.embeddings import Embeddings, Profile
from butfor.model.model import OUTCOME
from butfor.model.tables import dots
from butfor.organic.features import FEATURES, FeatureBuilder
from butfor.organic.organic import ScoringNetwork
from butfor.organic.signals import ORGANIC_SCORE
from butfor.policy.query import Query
from butfor.policy.ranker import Reason, ReasonKind
from butfor.policy.scoring import Scoring

# The organic model's tables that stand for each kind of link between two items.
LINKS: dict[ReasonKind, tuple[str, ...]] = {
    "goes_with": ("person", "visit", "two_steps"),
    "follows": ("follows",),
    "alike": ("alike",),
}


def reasons(query: Query, items: Sequence[int], scoring: Scoring, embeddings: Embeddings) -> list[Reason]:
    """An item of the history is `seen_before`, and one that nothing about the user has raised is `trending`."""
    indices, ids, blend = np.array(items, int), embeddings.catalogue.ids, scoring.blend(OUTCOME)
    gains: dict[ReasonKind, Floats] = {"trending": np.full(len(items), 1e-6)}
    sources: dict[ReasonKind, Ints] = {}
    if blend.vectors:
        theirs, anyones = embeddings.users(OUTCOME, [*scoring.profiles([query]), Profile()])
        gains["taste"] = dots(theirs - anyones, embeddings.items(OUTCOME, indices))
    if (organic := embeddings.model.organic) and (outlook := scoring.outlook([query])) and len(outlook.latest.columns):
        for kind, tables in LINKS.items():
            sources[kind], linked = outlook.strongest_links(indices, tables)
            gains[kind] = (
                linked * blend.signals.get(ORGANIC_SCORE, 0) * _owed_to(tables, outlook, indices, organic.network)
            )

    seen, kinds = {event.item_id for event in query.history}, list(gains)
    found = []
    for n, strongest in enumerate(np.argmax(list(gains.values()), axis=0)):
        kind = kinds[strongest]
        reason = Reason(kind=kind, item_id=ids[sources[kind][n]] if kind in sources else None)
        found.append(Reason(kind="seen_before", item_id=ids[items[n]]) if ids[items[n]] in seen else reason)
    return found


def _owed_to(tables: Sequence[str], outlook: FeatureBuilder, indices: Ints, network: ScoringNetwork) -> Floats:
    """How much these tables raise the score: the mean of what they add alone, and on top of the others."""
    features = outlook.features(indices[None])[0]
    linking = [table for each in LINKS.values() for table in each]

    def without(dropped: Collection[str]) -> Floats:
        return network.scores(features * np.array([name.split("/")[0] not in dropped for name in FEATURES], np.float32))

    alone, on_top = without(set(linking) - set(tables)) - without(linking), without(()) - without(tables)
    mean: Floats = (alone + on_top) / 2
    return mean
