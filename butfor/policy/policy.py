"""The one policy. Serving, the dashboard's preview, `recommend` and `ope` all make their lists here, so
the same query gets the same list everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random
from typing import NamedTuple

from butfor.catalogue.catalogue import Catalogue
from butfor.policy.eligibility import Eligibility, Eligible
from butfor.policy.exploration import Exploration, Slate
from butfor.policy.query import Query
from butfor.policy.ranker import Explanation, Ranker, Ranking, Scores
from butfor.settings import Arm

NO_EXPLORATION = Exploration(0.0, "slot")


class Recommendation(NamedTuple):
    """A policy's answer to a query."""

    query: Query
    policy: "Policy"
    eligible: int  # how many items were
    ranking: Ranking  # before exploration
    slate: Slate  # as shown
    scores: Scores  # of the slate's items
    explanation: Explanation | None  # if the query asked for one

    @property
    def item_ids(self) -> list[str]:
        """The slate's items."""
        ids = self.policy.catalogue.ids
        return [ids[index] for index in self.slate.items]

    @property
    def displaced(self) -> list[str]:
        """The ranked items that exploration left out. Chance alone did, so they best show what sells unshown."""
        ids = self.policy.catalogue.ids
        return [ids[index] for index in self.ranking.items if index not in self.slate.items]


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

    def recommend(self, queries: Sequence[Query], rng: Random) -> list[Recommendation]:
        """Find the eligible items, rank them, and explore. A whole batch takes each step together."""
        eligible = [self.eligibility.under(query.rules) for query in queries]
        rankings = self.ranker.rank(queries, eligible)
        slates = [self._explore(*each, rng) for each in zip(queries, eligible, rankings, strict=True)]
        scores = self._scores(queries, rankings, slates)
        return [
            Recommendation(query, self, len(items), ranking, slate, values, self._explanation(query, slate))
            for query, items, ranking, slate, values in zip(queries, eligible, rankings, slates, scores, strict=True)
        ]

    def exploration_for(self, query: Query) -> Exploration:
        """The policy's own, unless the query asks for none."""
        return self.exploration if query.explore else replace(self.exploration, epsilon=0.0)

    def _explore(self, query: Query, eligible: Eligible, ranking: Ranking, rng: Random) -> Slate:
        def best(count: int) -> Sequence[int]:
            return self.ranker.rank([query._replace(k=count)], [eligible])[0].items

        return self.exploration_for(query).show(ranking.items, eligible, rng, best)

    def _scores(self, queries: Sequence[Query], rankings: Sequence[Ranking], slates: Sequence[Slate]) -> list[Scores]:
        """Only the lists that exploration has changed are scored again."""
        changed = [n for n, slate in enumerate(slates) if any(slate.explored)]
        scores = [ranking.scores for ranking in rankings]
        if changed:
            fresh = self.ranker.score([queries[n] for n in changed], [slates[n].items for n in changed])
            for n, values in zip(changed, fresh, strict=True):
                scores[n] = values
        return scores

    def _explanation(self, query: Query, slate: Slate) -> Explanation | None:
        return self.ranker.explain(query, slate.items) if query.explain else None
