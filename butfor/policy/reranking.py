"""Mode `rerank`: all of the caller's items, such as a page of search results, in another order."""

from collections.abc import Sequence

from butfor.ids import UNKNOWN
from butfor.policy.arranging import Arrangement, pins_of
from butfor.policy.caps import Tally
from butfor.policy.eligibility import Eligibility, Eligible
from butfor.policy.query import Query
from butfor.policy.ranker import Ranker, Ranking


def rerank(
    ranker: Ranker, eligibility: Eligibility, queries: Sequence[Query], eligible: Sequence[Eligible]
) -> list[Arrangement]:
    """For a batch. What is unknown or not eligible keeps its place, even against a pin."""
    return [_reranked(ranker, eligibility, query, each) for query, each in zip(queries, eligible, strict=True)]


def _reranked(ranker: Ranker, eligibility: Eligibility, query: Query, eligible: Eligible) -> Arrangement:
    catalogue, sent = eligibility.catalogue, query.baseline or ()
    indices = catalogue.ids.find(catalogue.meant_by(sent))
    firsts = {index: place for place, index in reversed(list(enumerate(indices.tolist())))}  # an alias may repeat one
    theirs = eligible.among(indices)
    kept = dict.fromkeys(set(range(len(sent))).difference(map(firsts.get, theirs)), UNKNOWN)
    pins = {at: index for at, index in pins_of(eligibility, query, eligible, len(sent)).items() if at not in kept}
    fixed, pool = dict(sorted((kept | pins).items())), eligible.less_pinned(list(pins.values()))

    [ranking] = ranker.rank([query._replace(k=len(pool), max_per=None)], [pool])
    order = _blended([index for index in theirs if index not in pool.pinned], ranking, query.blend)
    shown = sum(place not in fixed for place in range(min(query.k, len(sent))))
    if query.max_per:  # nothing may be left out, so what a cap has no room for moves back
        tally = Tally(catalogue, query.max_per, (index for place, index in pins.items() if place < query.k))
        order = list(dict.fromkeys([*(order[n] for n in tally.take(order, shown)), *order]))
    scores = dict(zip(ranking.items, ranking.scores, strict=True))
    ranking = ranking._replace(items=order, scores=list(map(scores.get, order)))
    return Arrangement(ranking, pool, fixed, len(order) - shown)


def _blended(theirs: Sequence[int], ranking: Ranking, blend: float) -> list[int]:
    """By a weighted mean of each item's two ranks, since the caller's order has no scores. Ties go the caller's way."""
    ours = {index: rank for rank, index in enumerate(dict.fromkeys([*ranking.items, *theirs]))}
    means = {index: (1 - blend) * rank + blend * ours[index] for rank, index in enumerate(theirs)}
    return sorted(theirs, key=means.__getitem__)
