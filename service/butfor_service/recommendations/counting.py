"""The metrics that count the lists which have been served."""

from collections import Counter
from collections.abc import Sequence

from butfor.policy.policy import RecommendedList
from butfor.serving.notes import objective_is_unmodelled
from butfor_service.monitoring import metrics


def count_lists(lists: Sequence[RecommendedList]) -> None:
    """Add logged lists to the worker's counters of recommendations, impressions, trials and objectives that fell back.

    An objective falls back when a list asks for one that no active model estimates.
    """
    by_arm_and_ranker = Counter((logged.policy.arm, logged.ranking.ranker or "none") for logged in lists)
    for labels, count in by_arm_and_ranker.items():
        metrics.series(metrics.RECOMMENDATIONS, *labels).inc(count)

    trials = [logged for logged in lists if logged.slate.is_trial]
    if trials:
        metrics.TRIALS.inc(len(trials))

    exploring = [logged for logged in lists if True in logged.slate.explored and not logged.slate.is_trial]
    uniform = sum(sum(logged.slate.explored) for logged in exploring if logged.is_uniform)
    shortlist = sum(logged.slate.from_shortlist for logged in exploring)
    impressions = sum(min(len(logged.slate.items), logged.query.k) for logged in lists)
    trial = sum(sum(logged.slate.explored) for logged in trials)
    by_source = {"uniform": uniform, "shortlist": shortlist, "trial": trial}
    by_source["control"] = impressions - sum(by_source.values())
    for source, count in by_source.items():
        if count:
            metrics.series(metrics.IMPRESSIONS, source).inc(count)

    if fallbacks := sum(map(objective_is_unmodelled, lists)):
        metrics.OBJECTIVE_FALLBACKS.inc(fallbacks)
