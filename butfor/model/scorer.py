"""The one computation of a model's score, which serving, `predict`, `evaluate`, the gate and `ope` all call.

Scoring has two steps. `Scorer.features` works out what is known of each pair of a user and an item, and `Scorer.logits`
turns that into a logit for each of the model's predictions (OUTCOME, SHOWN and so on):

    logit = ⟨user's vector, item's vector⟩ + intercept + Σ weight · history signal + context's lift

The intercept and the weights are the prediction's `Blend`. A model with no organic part has only the inner product.
Only OUTCOME has a lift, and only where the request's context has a field that matters: see `context.py`.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from types import MappingProxyType
from typing import NamedTuple

from butfor.arrays import Floats, Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.model.blend import Blend
from butfor.model.embeddings import Embeddings
from butfor.model.model import CONTEXT, OUTCOME, Model
from butfor.model.tables import dots
from butfor.organic.content import ContentVectors, content_vectors_for
from butfor.organic.demand import LiveSales
from butfor.organic.features import FEATURES, FeatureBuilder
from butfor.organic.neighbour_tables import NeighbourTables
from butfor.organic.organic import ScoringNetwork
from butfor.organic.signals import history_signals

UserVectors = Mapping[str, Floats]  # [users, width], by the name of the prediction

_VECTORS_ALONE = Blend()
NOTHING_SELLING: Mapping[str, float] = MappingProxyType({})


class UserBatch(NamedTuple):
    """The vectors and histories of a batch of users, ready for retrieving and scoring their candidates."""

    vectors: UserVectors
    histories: FeatureBuilder | None = None  # None leaves the history's part out of the logits

    def take(self, rows: list[int]) -> "UserBatch":
        """Return a batch of the users at these positions, in this order."""
        size = len(next(iter(self.vectors.values())))
        if rows == list(range(size)):
            return self
        vectors = {name: user_vectors[rows] for name, user_vectors in self.vectors.items()}
        return UserBatch(vectors, None if self.histories is None else self.histories.take(rows))


class CandidateFeatures(NamedTuple):
    """Everything that the score needs to know about a row of candidate items for each user of a batch."""

    user_vectors: UserVectors
    indices: Ints  # [users, places]: each candidate's index in the catalogue, or UNKNOWN
    item_rows: Ints  # [users, places]: each candidate's row in the model, as `Embeddings` numbers them
    signals: Mapping[str, Floats]  # [users, places] for each history signal; empty if histories are left out
    context_lifts: Floats | float = 0.0  # [users, places]: what each request's context adds to OUTCOME's logit


class Scorer:
    """The scorer of one catalogue's items by one model version."""

    def __init__(
        self,
        model: Model,
        catalogue: Catalogue,
        content: ContentVectors | None = None,
        *,
        selling: Mapping[str, float] = NOTHING_SELLING,
    ) -> None:
        """Match the model's items to the catalogue's, reusing the TF-IDF vectors `content` if they are valid for it.

        `selling` has the live sales: by item id, how many people have lately bought the item.
        """
        self.model = model
        self.catalogue = catalogue
        self.selling = selling
        self.embeddings = Embeddings(model, catalogue)

        # The organic model's tables, and its network for FEATURES, if there is an organic model.
        self.neighbour_tables: NeighbourTables | None = None
        self.network: ScoringNetwork | None = None
        if model.organic:
            self.network = model.organic.network.aligned(model.organic.facts.columns.features, FEATURES)
            self.neighbour_tables = NeighbourTables(
                facts=model.organic.facts,
                tables=model.organic.aligned_tables,
                content=content_vectors_for(catalogue, content),
                row_of_index=self.embeddings.row_of_index,
                index_of_row=self.embeddings.index_of_row,
            ).with_new_items(LiveSales.of(selling, catalogue.ids))
        self._weighs_histories = any(blend.signals for blend in model.manifest.blends.values())

    @property
    def weighed_tables(self) -> NeighbourTables | None:
        """The neighbour tables, unless training gave no history signal any weight, so that histories play no part."""
        return self.neighbour_tables if self._weighs_histories else None

    def over(self, catalogue: Catalogue, content: ContentVectors | None = None) -> "Scorer":
        """Return a scorer of the same model for another revision of the catalogue.

        It shares all that takes long to work out, but for the items that are new or have other attributes.
        """
        described = catalogue.stamps.described_since(self.catalogue.stamps.attributes)
        tables = self.neighbour_tables
        if described is None:
            return Scorer(self.model, catalogue, content, selling=self.selling)
        scorer = copy(self)
        scorer.catalogue = catalogue
        scorer.embeddings = self.embeddings.over(catalogue, described)
        if tables and len(described):
            content = (tables.content if content is None else content).over(catalogue)
            if not content.has_counts_of(tables.content):
                return Scorer(self.model, catalogue, content, selling=self.selling)
            has_sellers = any(item_id in self.selling for item_id in catalogue.ids.take(described.tolist()))
            scorer.neighbour_tables = tables.over(
                content,
                described,
                LiveSales.of(self.selling, catalogue.ids) if has_sellers else None,
                row_of_index=scorer.embeddings.row_of_index,
                index_of_row=scorer.embeddings.index_of_row,
            )
        return scorer

    def with_sales(self, selling: Mapping[str, float]) -> "Scorer":
        """Return a scorer that goes by other live sales, and shares all that takes long to work out."""
        scorer = copy(self)
        scorer.selling = selling
        if self.neighbour_tables:
            scorer.neighbour_tables = self.neighbour_tables.with_new_items(LiveSales.of(selling, self.catalogue.ids))
        return scorer

    def blend(self, prediction: str) -> Blend:
        """Return the weights by which a prediction, such as OUTCOME, adds the user's history to its vectors' logit."""
        return self.model.manifest.blends.get(prediction, _VECTORS_ALONE)

    def features(self, users: UserBatch, indices: Ints, item_rows: Ints | None = None) -> CandidateFeatures:
        """Compute what the score needs for each user's row of candidates, `indices` [users, places].

        An index of UNKNOWN is scored as an item of which nothing is known. To score items that the model has but the
        catalogue lacks, pass their `item_rows` too, from `Embeddings.rows_of_ids`.
        """
        if item_rows is None:
            item_rows = self.embeddings.rows_of_indices(indices)
        signals = {}
        if users.histories is not None and self.network is not None:
            signals = history_signals(users.histories, indices, self.network)
        context_lifts: Floats | float = 0.0
        if CONTEXT in users.vectors:
            context_lifts = dots(users.vectors[CONTEXT][:, None], self.embeddings.items_in_rows(CONTEXT, item_rows))
        return CandidateFeatures(users.vectors, indices, item_rows, signals=signals, context_lifts=context_lifts)

    def logits(self, predictions: Sequence[str], features: CandidateFeatures) -> list[Floats]:
        """Return the candidates' logits by each named prediction, such as OUTCOME, as an array [users, places] each."""
        logits = []
        for prediction in predictions:
            blend = self.blend(prediction)
            if blend.vectors:
                item_vectors = self.embeddings.items_in_rows(prediction, features.item_rows)
            else:  # the vectors give only each user's level, so every item gets the prior
                item_vectors = self.model.predictions[prediction].items[-1]
            logit = dots(features.user_vectors[prediction][:, None], item_vectors)
            if features.signals and (blend.signals or blend.intercept):
                logit = logit + blend.history_logits(features.signals)
            if prediction == OUTCOME and CONTEXT in features.user_vectors:
                logit = logit + features.context_lifts
            logits.append(logit)
        return logits
