"""The step that arranges: from a ranker's order to a list that obeys its pins and caps.

It is all decided before the draw. So the formulas of `exploration.py` hold for the positions and the items that are
left, whatever the rules are.
"""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple

from butfor.policy.caps import Tally
from butfor.policy.eligibility import Eligibility, Eligible
from butfor.policy.query import Query
from butfor.policy.ranker import Ranker, Ranking, Scores

FURTHER = 10  # times k: how far a ranker is asked to go on where a cap has left a list short


class Arrangement(NamedTuple):
    """A list before exploration."""

    ranking: Ranking  # the items at the places that are not fixed, in order
    pool: Eligible  # the items that may stand at those
    fixed: Mapping[int, int] = MappingProxyType({})  # by place, in order: a pinned item, or UNKNOWN for one kept
    behind: int = 0  # how many of the ranking's last items are past the first k places, and so are no impressions


def arrange(
    ranker: Ranker, eligibility: Eligibility, queries: Sequence[Query], eligible: Sequence[Eligible]
) -> list[Arrangement]:
    """For a batch. How long a list is shows only once it is filled, so one that falls short of its last pin is filled
    again without that."""
    if not any(query.pins or query.max_per for query in queries):
        return list(map(Arrangement, ranker.rank(queries, eligible), eligible))
    pins = [
        pins_of(eligibility, query, each, min(query.k, len(each)))
        for query, each in zip(queries, eligible, strict=True)
    ]
    done: dict[int, Arrangement] = {}
    while waiting := [n for n in range(len(queries)) if n not in done]:
        pools = [eligible[n].less_pinned(list(pins[n].values())) for n in waiting]
        asked = [queries[n]._replace(k=queries[n].k - len(pins[n])) for n in waiting]
        for n, pool, ranking in zip(waiting, pools, _capped(ranker, eligibility, asked, pools), strict=True):
            if max(pins[n], default=-1) < len(ranking.items) + len(pins[n]):
                done[n] = Arrangement(ranking, pool, pins[n])
            else:
                pins[n].popitem()
    return [done[n] for n in range(len(queries))]


def pins_of(eligibility: Eligibility, query: Query, eligible: Eligible, length: int) -> dict[int, int]:
    """The eligible items that are pinned within a list of this length, by place and in order of it."""
    pinned: dict[int, int] = {}
    for pin in sorted(query.pins, key=lambda pin: pin.position):
        index = eligibility.index_of(pin.item_id)
        if pin.position <= length and index in eligible and index not in pinned.values():
            pinned[pin.position - 1] = index
    return pinned


def _capped(
    ranker: Ranker, eligibility: Eligibility, queries: Sequence[Query], pools: Sequence[Eligible]
) -> list[Ranking]:
    """Best first, each item that the caps have room for. Where the ranker's items run out, it is asked for more, and
    then for those without the values that are full, which takes a search of its own."""
    rankings = ranker.rank(queries, pools)
    capped = [n for n, query in enumerate(queries) if query.max_per]
    tallies = {n: Tally(eligibility.catalogue, queries[n].max_per or {}, pools[n].pinned) for n in capped}
    offers = {n: rankings[n] for n in capped}
    rankings = [_with(each, [], []) if n in offers else each for n, each in enumerate(rankings)]
    is_first = True
    while offers:
        for n, offer in offers.items():
            rankings[n] = _extended(rankings[n], offer, tallies[n], queries[n].k)
        has_more = (n for n, offer in offers.items() if 0 < len(offer.items) < len(pools[n]))
        short = [n for n in has_more if len(rankings[n].items) < queries[n].k]
        if is_first:
            further = [queries[n]._replace(k=FURTHER * queries[n].k) for n in short], [pools[n] for n in short]
        else:
            left = [eligibility.lacking(pools[n], tallies[n].full, rankings[n].items) for n in short]
            further = [queries[n] for n in short], left
        offers, is_first = dict(zip(short, ranker.rank(*further) if short else (), strict=True)), False
    return rankings


def _extended(ranking: Ranking, offer: Ranking, tally: Tally, k: int) -> Ranking:
    items, scores = offer.items, offer.scores
    if ranking.items:
        new = [n for n, index in enumerate(items) if index not in ranking.items]
        items, scores = [items[n] for n in new], [scores[n] for n in new]
    places = tally.take(items, k - len(ranking.items))
    return _with(
        ranking, [*ranking.items, *[items[n] for n in places]], [*ranking.scores, *[scores[n] for n in places]]
    )


def _with(ranking: Ranking, items: Sequence[int], scores: Scores) -> Ranking:
    return Ranking(ranking.ranker, items, scores, ranking.objective, ranking.of_pins)
