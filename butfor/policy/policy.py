"""The one policy. Serving, the console's preview, `recommend` and `ope` all make their lists here, so
the same query gets the same list everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple, TypeVar

from butfor.catalogue.catalogue import Catalogue
from butfor.ids import UNKNOWN
from butfor.policy.arranging import Arrangement, arrange
from butfor.policy.eligibility import Eligibility, Eligible
from butfor.policy.exploration import Exploration, Slate
from butfor.policy.grouping import in_groups
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation, Ranker, Ranking, Scores
from butfor.policy.reranking import rerank
from butfor.settings import Arm

T = TypeVar("T")

NO_EXPLORATION = Exploration(0.0, "slot")


class RecommendedList(NamedTuple):
    """A policy's answer to a query."""

    query: Query
    policy: "Policy"
    eligible: int  # how many items were
    arrangement: Arrangement  # before exploration
    slate: Slate  # as shown; an item that only keeps its place in a reranked list is UNKNOWN
    scores: Scores  # of the slate's items
    explanation: Explanation | None  # if the query asked for one

    @property
    def ranking(self) -> Ranking:
        """What the ranker made of it."""
        return self.arrangement.ranking

    @property
    def item_ids(self) -> list[str]:
        """The slate's items. Reranked ones have the ids that the caller gave them."""
        catalogue = self.policy.catalogue
        if not self.query.reranks:
            return catalogue.ids.take(self.slate.items)
        sent = self.query.baseline or ()
        names = dict(zip(catalogue.ids.find(catalogue.meant_by(sent)).tolist()[::-1], sent[::-1], strict=True))
        return [sent[place] if index == UNKNOWN else names[index] for place, index in enumerate(self.slate.items)]

    @property
    def displaced(self) -> list[str]:
        """The ranked items that exploration left out. Chance alone did, so they best show what sells unshown."""
        ids = self.policy.catalogue.ids
        return [ids[index] for index in self.ranking.items if index not in self.slate.items]

    @property
    def is_uniform(self) -> bool:
        """Whether any draw was among all the items that were not pinned, and those were twice the positions."""
        drawn_for = len(self.ranking.items) - self.arrangement.behind
        return len(self.arrangement.pool) >= 2 * drawn_for and not self.slate.from_shortlist


@dataclass(frozen=True, eq=False)
class Policy:
    """One arm's way of making lists from one catalogue."""

    arm: Arm
    eligibility: Eligibility
    ranker: Ranker
    exploration: Exploration = NO_EXPLORATION

    @property
    def catalogue(self) -> Catalogue:
        """The one that its item indices are of."""
        return self.eligibility.catalogue

    def recommend(self, queries: Sequence[Query], rng: Random) -> list[RecommendedList]:
        """Find the eligible items, rank and arrange them, and explore. A whole batch takes each step together."""
        if self.arm != "model":
            queries = [query._replace(pins=(), boosts=(), max_per=None) for query in queries]
        eligible = self.eligibility.for_each(queries)
        arranged = self._arrange(queries, eligible)
        slates = [self._explore(query, each, rng) for query, each in zip(queries, arranged, strict=True)]
        scores = self._scores(queries, arranged, slates)
        return [
            RecommendedList(query, self, len(items), arrangement, slate, values, self._explanation(query, slate))
            for query, items, arrangement, slate, values in zip(
                queries, eligible, arranged, slates, scores, strict=True
            )
        ]

    def exploration_for(self, query: Query) -> Exploration:
        """The policy's own, unless the query asks for none."""
        return self.exploration if query.explore else replace(self.exploration, epsilon=0.0)

    def _arrange(self, queries: Sequence[Query], eligible: Sequence[Eligible]) -> list[Arrangement]:
        def alike(reranks: bool, places: list[int]) -> list[Arrangement]:
            step = rerank if reranks else arrange
            return step(self.ranker, self.eligibility, [queries[n] for n in places], [eligible[n] for n in places])

        return in_groups([query.reranks for query in queries], alike)

    def _explore(self, query: Query, arrangement: Arrangement, rng: Random) -> Slate:
        (ranking, pool, fixed, behind), exploration = arrangement, self.exploration_for(query)

        def best(count: int) -> Sequence[int]:
            if query.reranks:
                return ranking.items
            return self.ranker.rank([query._replace(k=count, max_per=None)], [pool])[0].items

        slate = exploration.show(ranking.items[: len(ranking.items) - behind], pool, rng, best)
        if behind:
            slate = exploration.behind(slate, ranking.items, rng)
        for place, index in fixed.items():
            slate.items.insert(place, index)
            slate.propensities.insert(place, 1.0)
            slate.explored.insert(place, False)
        return slate

    def _scores(
        self, queries: Sequence[Query], arranged: Sequence[Arrangement], slates: Sequence[Slate]
    ) -> list[Scores]:
        """Only the lists that exploration has changed are scored again."""
        changed = [n for n, slate in enumerate(slates) if any(slate.explored)]
        scores = list(map(_as_arranged, arranged))
        if changed:
            fresh = self.ranker.score([queries[n] for n in changed], [_known(slates[n]) for n in changed])
            for n, values in zip(changed, fresh, strict=True):
                scores[n] = _spread(values, slates[n])
        return scores

    def _explanation(self, query: Query, slate: Slate) -> Explanation | None:
        if not query.explain:
            return None
        return {name: _spread(values, slate) for name, values in self.ranker.explain(query, _known(slate)).items()}


def _as_arranged(arrangement: Arrangement) -> Scores:
    """The scores of a list that has not explored."""
    ranking, pool, fixed, _ = arrangement
    if not fixed:
        return ranking.scores
    scores, of_pins = list(ranking.scores), dict(zip(pool.pinned, ranking.of_pins, strict=False))
    for place, index in fixed.items():
        scores.insert(place, of_pins.get(index))
    return scores


def _known(slate: Slate) -> list[int]:
    return [index for index in slate.items if index != UNKNOWN]


def _spread(values: Sequence[T], slate: Slate) -> list[T | None]:
    """From a value for each of its known items to one for each place."""
    each = iter(values)
    return [None if index == UNKNOWN else next(each) for index in slate.items]
