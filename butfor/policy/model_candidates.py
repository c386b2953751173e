"""Finding a list's candidates by a model, in three steps: retrieve, features and score.

1. Retrieve (`retrieval.py`): a few promising items, from the vector index and the tables of the organic model, which
   predicts from a history what comes next. Those that suit the request's context join them (`context_retrieval.py`).
   For a query with `similar_to`, they are the items most like that one instead (`likeness.py`), and for `goes_with`
   those that the basket makes likelier (`goes_with.py`). Otherwise, for an incremental objective or a trial, add-ons
   join them (`causes.py`). A *trial* is another list, in another order, which may be shown in the ranked one's place.
2. Features (`butfor/model/scorer.py`): the vectors and history signals of each pair of the user and an item.
3. Score (`scoring.py`, `causes.py`): each item's value by the objective that is really used (`objectives.py`).

Lists that are alike take these steps together, and so share one search, even across markets (`batch_sets.py`).
`selection.py` then orders the candidates.
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints, padded, side_by_side
from butfor.ids import UNKNOWN
from butfor.model.scorer import UserBatch
from butfor.policy.candidates import Candidates, ListPlan, RankerName, sets_of
from butfor.policy.causes import CausedBatch, CausedScorer
from butfor.policy.context_retrieval import ContextRetriever
from butfor.policy.goes_with import ComplementFinder, Complements
from butfor.policy.likeness import Likeness
from butfor.policy.objectives import BY_OUTCOME, Aim, ListOrder, aim_of
from butfor.policy.query import Query
from butfor.policy.ranker import Reason
from butfor.policy.reasons import find_reasons
from butfor.policy.retrieval import SCORED_WHOLE, Retriever
from butfor.policy.scoring import QueryScorer
from butfor.policy.variety import DEFAULT_VARIETY, Resemblance

SPARE_FOR_CAPS = 50  # of the organic model's candidates, which were scored anyway, the extra ones that a cap may use


class _Retrieved(NamedTuple):
    """The items that have been retrieved for a batch of lists, as [lists, candidates] with UNKNOWN in the gaps."""

    items: Ints
    merits: Floats | None = None  # what orders them under `outcome`, if that is not the chance of a reward
    complements: Complements | None = None  # the same items, if `goes_with` found them


class CandidateFinder:
    """A finder of the scored candidates for planned lists, by one model version in one catalogue."""

    def __init__(
        self,
        query_scorer: QueryScorer,
        caused: CausedScorer | None,
        *,
        retriever: Retriever,
        context_retriever: ContextRetriever,
        likeness: Likeness,
        resemblance: Resemblance | None,
    ) -> None:
        self._query_scorer = query_scorer
        self._scorer = query_scorer.scorer
        self._caused = caused
        self._retriever = retriever
        self._context_retriever = context_retriever
        self._likeness = likeness
        self._resemblance = resemblance
        self._complements = ComplementFinder(caused, query_scorer, retriever) if caused else None

    def batch_key(self, plan: ListPlan) -> Hashable:
        """Return a key that is equal for the lists whose candidates can be found together."""
        items = plan.pool.base
        if items.key is None:
            return object()  # a private set shares its search with nobody
        shared_set = ("any market", items.wider.key) if items.wider and items.size > SCORED_WHOLE else items.key
        has_anchor = self._likeness.anchor_of(plan.query) != UNKNOWN
        aim = self.aim(plan.query, with_trials=plan.with_trials)
        uses_context = self._query_scorer.uses_context(plan.query)
        depth = self._retriever.depth_for(plan) if self._scorer.model.organic or uses_context else 0
        goes_with = self._complements_for(plan.query) is not None
        variety = self._default_variety(plan.query)
        caps = tuple((plan.query.max_per or {}).items()) if plan.is_capped else None
        order = aim, plan.trial, plan.boosts_key, caps, variety
        return shared_set, order, has_anchor, goes_with, uses_context, depth

    def find(self, plans: Sequence[ListPlan]) -> Candidates:
        """Retrieve, describe and score the candidates for lists that have one `batch_key`, and for their trials."""
        shared = plans[0]
        aim = self.aim(shared.query, with_trials=shared.with_trials)
        sets = sets_of(plans, self._scorer.catalogue)
        depth = min(max(map(self._retriever.depth_for, plans)), sets.shared.size)
        name: RankerName = "goes_with" if self._complements_for(shared.query) else "model"
        if not (depth and shared.pool.base.size):
            return Candidates.in_order(plans, name)._replace(objective=aim.used)

        queries = [plan.query for plan in plans]
        users = self._query_scorer.users(queries, for_causes=aim.needs_causes)
        causes = CausedBatch(self._caused, queries, users) if self._caused and aim.needs_causes else None
        retrieved = self._retrieve(plans, users, depth=depth)
        items = retrieved.items
        if causes and not retrieved.complements:
            items = causes.with_further_candidates(plans, items)
        figures_by_order = self._score(plans, items, users, causes=causes, aim=aim)

        spare = SPARE_FOR_CAPS if users.histories else 0
        lengths = [depth + spare - len(plan.pool.excluded) if plan.is_capped else plan.wanted for plan in plans]

        def ordered_by(order: ListOrder, *, is_trial: bool, trials: Sequence[Candidates] = ()) -> Candidates:
            merits = figures = figures_by_order[order]
            if order == "outcome" and retrieved.merits is not None:
                merits = retrieved.merits
            elif retrieved.complements:
                merits = retrieved.complements.reordered_by(figures[:, : items.shape[1]])
            return Candidates(
                plans,
                ranker=name,
                items=retrieved.items if order == "outcome" else items,
                merits=merits,
                lengths=lengths,
                scores=None if is_trial else figures,
                objective=aim.used,
                pin_scores=None if is_trial else figures[:, items.shape[1] :],
                resemblance=self._resemblance,
                competition=causes.competition if causes and order == aim.incremental else None,
                default_variety=self._default_variety(shared.query) if order == "outcome" else 0.0,
                trials=trials,
                trial=order if is_trial else None,
            )

        if shared.trial:
            return ordered_by(shared.trial, is_trial=True)
        return ordered_by(aim.used, is_trial=False, trials=[ordered_by(order, is_trial=True) for order in aim.trials])

    def aim(self, query: Query, *, with_trials: bool = False) -> Aim:
        """Return the objective that is really used for a query, which is `outcome` wherever likeness orders it.

        Where no cost is known, `incremental_value` stands in for `incremental_profit`.
        """
        if self._likeness.anchor_of(query) != UNKNOWN:
            return BY_OUTCOME
        is_by_profit = query.objective == "incremental_profit"
        if is_by_profit and self._caused and self._caused.prices.cost_share(query.market) is None:
            query = query._replace(objective="incremental_value")
        return aim_of(query, self._scorer.model.manifest, with_trials=with_trials)

    def reasons(self, query: Query, items: Sequence[int]) -> list[Reason]:
        """Return why each of these items is listed for a query, which depends on how its candidates are found."""
        if complements := self._complements_for(query):
            return complements.reasons(query, items)
        anchor = self._likeness.anchor_of(query)
        if anchor != UNKNOWN:
            return self._likeness.reasons(anchor, items)
        return find_reasons(query, items, self._query_scorer)

    def _complements_for(self, query: Query) -> ComplementFinder | None:
        """Return the finder for the ranker `goes_with`, or None if the query asks for another or it cannot apply."""
        return self._complements if self._complements and self._complements.applies_to(query) else None

    def _retrieve(self, plans: Sequence[ListPlan], users: UserBatch, *, depth: int) -> _Retrieved:
        """Retrieve the lists' candidates in the one way that they ask for: `goes_with`, likeness, or the usual way."""
        shared = plans[0]
        if finder := self._complements_for(shared.query):
            complements = finder.find(plans, depth=depth)
            return _Retrieved(complements.indices, complements.merits, complements)
        if self._likeness.anchor_of(shared.query) != UNKNOWN:
            anchors = np.array([self._likeness.anchor_of(plan.query) for plan in plans], np.int32)
            sets = sets_of(plans, self._scorer.catalogue)
            items, likeness = self._likeness.most_alike(anchors, sets, boosting=shared.boosting, depth=depth)
            return _Retrieved(items, likeness)
        items = self._retriever.retrieve(plans, users, depth=depth)
        if self._query_scorer.uses_context(shared.query):
            items = self._context_retriever.added_to(items, plans, users, depth=depth)
        return _Retrieved(items)

    def _score(
        self, plans: Sequence[ListPlan], items: Ints, users: UserBatch, *, causes: CausedBatch | None, aim: Aim
    ) -> dict[ListOrder, Floats]:
        """Return the figures of the lists' candidates, and then of their pins, for each order that the aim needs.

        All the orders share one set of features.
        """
        if any(plan.pinned for plan in plans):
            items = side_by_side(items, padded([plan.pinned for plan in plans]))
        features = self._scorer.features(users, items)
        orders = aim.used, *aim.trials
        figures: dict[ListOrder, Floats] = {}
        if "outcome" in orders:
            figures["outcome"] = self._query_scorer.outcomes(features)
        if causes:
            described = causes.describe(features)
            if aim.incremental and aim.incremental in orders:
                figures[aim.incremental] = causes.effects(described, aim.incremental).worth
            if "add_ons" in orders:
                figures["add_ons"] = causes.add_on_merits(described)
        return figures

    def _default_variety(self, query: Query) -> float:
        """Return the `variety` of a list by `outcome` whose query names none. Other orders allow for like items.

        It is 0 where like items are the list's very point. So it is for a model that knows no kinds, or groups of
        alternatives, since the default's cost was measured with them.
        """
        is_free_choice = not (query.ranks_by_likeness or query.reranks)
        return DEFAULT_VARIETY if is_free_choice and self._caused else 0.0
