"""Every signal that `auto` weighs beside CausE. A new one is one more entry in `build_signals`.

A signal is a EmbeddingTables, an inner product of a user's and an item's vector, so all of them fold into the one that
is served, and neither the head nor the service needs to change. Names matter to the head: it picks among
`signal/variant`s, and doubts those that start with `user_` or `item_`, which mostly repeat CausE's biases.
"""

from collections.abc import Callable, Container, Sequence

from butfor.model.tables import EmbeddingTables
from butfor_trainer.data.dataset import Dataset, Pairs, count_across_ranks
from butfor_trainer.signals.cosines import VARIANTS, als_cosines, attribute_cosine
from butfor_trainer.signals.tallies import ln_counts, reward_rates

# The kinds of implicit feedback. Exposure is never butfor's own lists, or it would learn its own habits.
FEEDBACK: dict[str, Callable[[Dataset], Pairs]] = {
    "liking": lambda dataset: dataset.liked if count_across_ranks(dataset.liked) else dataset.events.distinct(),
    "exposure": lambda dataset: dataset.shown_by_others,
}


def build_signals(
    dataset: Dataset, kinds: Sequence[str], seed: int, *, with_rates: bool, only: Container[str] | None = None
) -> dict[str, EmbeddingTables]:
    """By name, from these kinds of FEEDBACK. `only` spares the ALS variants that it does not name.

    For cross-fitting it is called with parts of the data, and must use nothing but what it is given.
    """
    feedback = {kind: FEEDBACK[kind](dataset) for kind in kinds}
    signals: dict[str, EmbeddingTables] = {}
    for kind, pairs in feedback.items():
        variants = [variant for variant in VARIANTS if only is None or f"{kind}/{variant}" in only]
        signals |= {f"{kind}/{name}": scorer for name, scorer in als_cosines(dataset, pairs, variants, seed).items()}
    for kind, pairs in feedback.items():
        signals[f"user_{kind}_count"], signals[f"item_{kind}_count"] = ln_counts(dataset, pairs)
        if dataset.item_features and dataset.item_features.dense.size:
            signals[f"attribute_{kind}"] = attribute_cosine(dataset, pairs)
    if with_rates:
        signals["user_rate"], signals["item_rate"] = reward_rates(dataset)
    return signals
