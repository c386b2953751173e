"""The policy's way to a model of caused sales: add-ons as further candidates, their effects, and a trial's order."""

import math
from collections.abc import Sequence
from zlib import crc32

import numpy as np

from butfor.arrays import Floats, Ints, padded, side_by_side
from butfor.caused.competition import NO_COMPETITION, Competition, Rivalry
from butfor.caused.effects import EffectEstimator, Effects, SaleValues
from butfor.caused.features import CatalogueKinds, TakeFeatures, VisitKinds
from butfor.caused.model import OTHER_KIND, CausedModel
from butfor.caused.prices import CataloguePrices
from butfor.compiled import Float32Matrix, Float64Vector, Int32Matrix, Int64Vector, compiled
from butfor.ids import UNKNOWN
from butfor.model.model import APPEAL
from butfor.model.scorer import CandidateFeatures, Scorer, UserBatch
from butfor.organic.features import FeatureBuilder
from butfor.organic.sparse import ONE_CHANNEL
from butfor.policy.candidates import ListPlan, sets_of
from butfor.policy.query import Query
from butfor.policy.retrieval import SCORED_WHOLE
from butfor.settings import IncrementalObjective

LEADS = 40  # add-ons that join the candidates of `outcome`
_NOT_AN_ADD_ON = 50.0  # what such an item loses in a trial of add-ons, so that it only fills a list that runs short
# Sorting by log-chances plus Gumbel noise is sampling without replacement. The table's length is a prime.
_NOISE_LENGTH = 8191
_GUMBEL_NOISE = np.random.default_rng(0).gumbel(size=_NOISE_LENGTH)


class CausedScorer:
    """One version's model of caused sales, set beside one catalogue."""

    def __init__(self, model: CausedModel, scorer: Scorer, prices: CataloguePrices) -> None:
        self.model = model
        self.scorer = scorer
        self.prices = prices
        assert scorer.neighbour_tables is not None  # a model of caused sales comes with an organic model
        self.tables = scorer.neighbour_tables
        self.kinds = CatalogueKinds(model.kinds, self.tables.stand_in_rows, model.facts.mean_value)
        self.estimator = None
        self.rivalry = NO_COMPETITION.rivalry
        if model.take and (facts := model.facts.take):
            self.estimator = EffectEstimator(model.take, facts)
            self.rivalry = Rivalry(
                self.kinds.row_of_index,
                model.kinds.kind_of,
                position_power=facts.position_power,
                same_kind_power=facts.same_kind_power,
                other_kind_power=facts.other_kind_power,
            )


class CausedBatch:
    """A batch of queries, prepared for the model of caused sales. Every array has a row for each query."""

    def __init__(self, caused: CausedScorer, queries: Sequence[Query], users: UserBatch) -> None:
        assert users.histories is not None  # a model of caused sales comes with an organic model
        self._caused = caused
        self._queries = queries
        self._histories: FeatureBuilder = users.histories
        self.prices = caused.prices.for_batch([query.market for query in queries])
        self._visits = VisitKinds(caused.kinds, users.histories, self.prices)
        self.competition = Competition(caused.rivalry, self._visits.weights)

    def with_further_candidates(self, plans: Sequence[ListPlan], found: Ints) -> Ints:
        """Return the items already `found` for `outcome`, and after them other promising ones: add-ons, above all."""
        scorer = self._caused.scorer
        shared = plans[0]
        if scorer.weighed_tables and shared.pool.base.size <= SCORED_WHOLE:  # all have been found
            return found
        allowed = sets_of(plans, scorer.catalogue).allowed
        factors = shared.boosting.factors if shared.boosting else None
        excluded = padded([plan.pool.excluded for plan in plans])
        taken = side_by_side(excluded, found)
        if scorer.weighed_tables is None:  # `outcome` has then taken no candidates from the history
            found = side_by_side(found, self._histories.candidates(allowed, taken, factors=factors))
            taken = side_by_side(excluded, found)
        leads = self._visits.leads(self._caused.model.leads, scorer.embeddings.index_of_row)
        leads = self._caused.tables.with_new_twins(leads)
        return side_by_side(found, leads.best(LEADS, ONE_CHANNEL, allowed, taken, factors=factors))

    def describe(self, features: CandidateFeatures) -> TakeFeatures:
        """Return take's features of the candidates, from those that the model's other scores use."""
        appeal: Floats | float = 0.0
        if self._caused.estimator:
            [appeal] = self._caused.scorer.logits([APPEAL], features)
        return self._visits.features(features.indices, features.signals, appeal, context_lifts=features.context_lifts)

    def effects(self, candidates: TakeFeatures, objective: IncrementalObjective) -> Effects:
        """Return what each candidate would cause at the top of its query's list. The model must have a take.

        Money is in the currency of the query's market.
        """
        estimator = self._estimator
        placements = estimator.placement_numbers([query.placement_name for query in self._queries])
        effects = estimator.effects(candidates, placements, self._sale_values(candidates, objective))
        if objective == "incremental" or not self.prices.has_markets:
            return effects
        return effects.in_units(self.prices.levels * self.prices.rates)

    def add_on_merits(self, candidates: TakeFeatures) -> Floats:
        """Return merits whose order is a sample of add-ons, by how far beyond chance their kinds are bought.

        An item's own sales count only by their square root, so that the less known ones are tried too. The sample is
        fixed by who asks and for what. So it is one known list, and propensities stay exact.
        """
        seeds = np.array([crc32(repr((query.user.id, *query.basket)).encode()) for query in self._queries])
        log_sales = candidates.column("kind_sales") + candidates.column("sales_share")
        log_weights = candidates.log_lift + log_sales / 2
        return _sampled_merits(log_weights, candidates.share, candidates.group, candidates.row, seeds, _GUMBEL_NOISE)

    def _sale_values(self, candidates: TakeFeatures, objective: IncrementalObjective) -> SaleValues:
        """Return what each candidate's sale, and those that it may replace, count for under an objective."""
        model = self._caused.model
        if objective != "incremental_profit":
            return SaleValues.of(candidates, objective, model.facts.mean_value)
        cost_shares = np.array([self._caused.prices.cost_share(query.market) or 0.0 for query in self._queries])
        cost_ratios = model.prices.cost_ratios
        own, in_kind = self._visits.profits(candidates, cost_shares, cost_ratios)
        return SaleValues(own, in_kind, model.facts.mean_value * (1 - cost_shares[:, None] * cost_ratios[UNKNOWN]))

    @property
    def _estimator(self) -> EffectEstimator:
        assert self._caused.estimator is not None
        return self._caused.estimator


@compiled
def _sampled_merits(
    log_weights: Float32Matrix,
    shares: Float32Matrix,
    groups: Int32Matrix,
    rows: Int32Matrix,
    seeds: Int64Vector,
    noise: Float64Vector,
) -> Floats:
    """Return each candidate's weight with noise, which its query's seed and its row in the model pick from a table."""
    merits = np.empty(rows.shape)
    for query, seed in enumerate(seeds):
        stride = seed // _NOISE_LENGTH % (_NOISE_LENGTH - 1) + 1
        for place, row in enumerate(rows[query]):
            log_merit = log_weights[query, place] + noise[(seed + stride * row) % _NOISE_LENGTH]
            if groups[query, place] != OTHER_KIND:
                log_merit -= _NOT_AN_ADD_ON
            merits[query, place] = math.exp(log_merit) * shares[query, place]
    return merits
