"""What each candidate is to the person who would see it, as the inputs of take's regressions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from butfor.arrays import Bools, Floats, Ints
from butfor.bitmaps import Bitmaps
from butfor.caused.model import BOUGHT, KIND_ITEM_FACTS, OTHER_KIND, SAME_KIND, SEEN, KindTables
from butfor.caused.prices import BatchPrices
from butfor.compiled import (
    BoolVector,
    ByteMatrix,
    Float32Cube,
    Float64Matrix,
    Float64Vector,
    Int32Matrix,
    Int32Vector,
    Record,
    compiled,
    put,
)
from butfor.ids import UNKNOWN
from butfor.organic.features import FeatureBuilder
from butfor.organic.kernels import NO_CELL, SparseArrays, SparseTuple, best, countdown, find_cells, merged, product
from butfor.organic.recency import DECAYS
from butfor.organic.signals import ORGANIC_SCORE
from butfor.organic.sparse import NO_FACTORS, SparseRows
from butfor.simd import load, store, zeros

ORGANIC_INPUTS = ORGANIC_SCORE, "with_last_visit", "like_last_visit"  # what the organic model says of an item
CAUSE_INPUTS = "cause", "cause_of_item"  # two parts of CausE's logit, which training folds into `appeal`
_OWN_SIGNALS = "bought_before", "reordered", "in_last_visit"
_SIGNALS = *ORGANIC_INPUTS, *_OWN_SIGNALS

# The names of the inputs, in the order of `TakeFeatures.inputs`. A name must never change its meaning.
TAKE_FEATURES = (
    *_SIGNALS,
    *KIND_ITEM_FACTS,
    "relative_price",  # against what they would else buy of its kind
    "price",  # against the shop's mean sale
    "kind_in_visit",  # the share of the visit that was spent on its kind
    "kind_in_history",
    "bought_with_visit",  # how many times chance its kind is bought in visits like this one
    "bought_with_history",
    "in_a_visit",
    "context",  # what the request's context adds to the logit of a reward
    "appeal",  # how readily this person opens this item, by CausE, their taste and the item's own record
    "constant",
)
APPEAL_COLUMN = TAKE_FEATURES.index("appeal")
_CONTEXT_COLUMN = TAKE_FEATURES.index("context")

LEADING_KINDS = 3  # of a history, for which add-ons are retrieved
_LOWEST_ORGANIC_SCORE = -12.0  # differences below this are guesses of the network's
_WIDEST_PRICE_GAP = 3.0  # as a logarithm
_CHANCE_FLOOR = 0.1  # the share of a kind's overall rate of sales that is left in a visit about something unrelated
_KIND_SALES = KIND_ITEM_FACTS.index("kind_sales")
_CONVERSION = KIND_ITEM_FACTS.index("conversion")
_LAST_VISIT = DECAYS.index("last_visit")
_LONG_RUN = DECAYS.index("long_run")
_INPUT_COUNT = len(TAKE_FEATURES)
_FACT_COUNT = len(KIND_ITEM_FACTS)
_SIGNAL_COUNT = len(_SIGNALS)
_ORGANIC = TAKE_FEATURES.index(ORGANIC_SCORE)
_BOUGHT_BEFORE = TAKE_FEATURES.index("bought_before")
_IN_LAST_VISIT = TAKE_FEATURES.index("in_last_visit")
_FIRST_FACT = TAKE_FEATURES.index(KIND_ITEM_FACTS[0])
_RELATIVE_PRICE = TAKE_FEATURES.index("relative_price")
_PRICE = TAKE_FEATURES.index("price")
_KIND_IN_VISIT = TAKE_FEATURES.index("kind_in_visit")
_KIND_IN_HISTORY = TAKE_FEATURES.index("kind_in_history")
_BOUGHT_WITH_VISIT = TAKE_FEATURES.index("bought_with_visit")
_BOUGHT_WITH_HISTORY = TAKE_FEATURES.index("bought_with_history")
_IN_A_VISIT = TAKE_FEATURES.index("in_a_visit")
_CONSTANT = TAKE_FEATURES.index("constant")
_VISIT_FIRST = np.array([1, 0.01, 0, 0], np.float32)


@dataclass(frozen=True, eq=False)
class TakeFeatures:
    """Some candidates as take's regressions see them. All the arrays have the candidates' shape, `inputs` aside."""

    inputs: Floats  # [..., TAKE_FEATURES]
    index: Ints  # the item's, in the catalogue
    row: Ints  # the item's, in the model
    bias_row: Ints  # the same, but UNKNOWN for a buyer of the item, whose habit says nothing of others
    kind: Ints
    group: Ints  # one of GROUPS
    is_visits_kind: Bools
    pair: Ints  # a key for an add-on's kind together with the kind that the visit is mainly about; else UNKNOWN
    value: Floats  # the item's, or 0 if it has none
    else_value: Floats  # of what the person would else buy of its kind
    share: Floats  # of its chances of a sale; under 1 for a new item, whose features are those of items like it

    def column(self, name: str) -> Floats:
        """Return the one of TAKE_FEATURES that has this name, for every candidate."""
        return self.inputs[..., TAKE_FEATURES.index(name)]

    @property
    def log_lift(self) -> Floats:
        """The logarithm of how far beyond chance each item's kind is bought with the visit, or with the history."""
        lift: Floats = np.maximum(self.column("bought_with_visit"), self.column("bought_with_history"))
        return lift


@dataclass(frozen=True, eq=False)
class CatalogueKinds(Record):
    """A model's kinds, looked up by the item indices of one catalogue."""

    tables: KindTables
    row_of_index: Int32Vector  # each item's row in the model, or a new one's twin's; else past the last
    mean_value: float  # of a sale

    def rows_of(self, indices: Ints) -> Ints:
        """Return each item's row in the model's arrays. UNKNOWN and an item with none get the last row."""
        last = len(self.tables.kind_of) - 1
        return np.where(indices == UNKNOWN, last, np.minimum(self.row_of_index[indices], last))


def row_in_model(row_of_index: Ints, kind_of: Ints, index: int) -> int:
    """Return an item's row in the model's arrays, or the last for UNKNOWN or an item with none. For loops only."""
    last = len(kind_of) - 1
    return last if index == UNKNOWN else min(row_of_index[index], last)


def kind_in_model(row_of_index: Ints, kind_of: Ints, index: int) -> int:
    """Return an item's kind, which is its group of alternatives. If `kind_of` is empty, it is UNKNOWN."""
    return kind_of[row_in_model(row_of_index, kind_of, index)] if len(kind_of) else UNKNOWN


class VisitKinds:
    """The kinds of item that each of a batch of histories is about, now and in the long run."""

    def __init__(self, kinds: CatalogueKinds, histories: FeatureBuilder, prices: BatchPrices) -> None:
        self._kinds = kinds
        self._prices = prices
        self._histories = histories
        self._width = kinds.tables.kind_count + 1
        self._in_a_visit = histories.in_a_visit

        latest = histories.latest
        values = prices.values_of(latest.columns, latest.starts)
        every_kind = _every_kind(self._width).bits
        events, weights, bought_with, leading = _summarise(latest, values, self._in_a_visit, kinds, every_kind)
        self._events = SparseRows.from_loop(events)
        self._leading = leading
        self.weights = SparseRows.from_loop(weights)  # histories by kinds, with the numbers of `_weigh_events`
        self._bought_with = SparseRows.from_loop(bought_with)

    def leads(self, table: SparseRows, index_of_row: Ints) -> SparseRows:
        """Return each history's promising add-ons, by their indices, from a `CausedModel`'s `leads`."""
        return SparseRows.from_loop(_leads(self._leading, table, index_of_row))

    def features(
        self,
        candidates: Ints,
        signals: Mapping[str, Floats],
        appeal: Floats | float,
        *,
        context_lifts: Floats | float = 0.0,
    ) -> TakeFeatures:
        """Describe a row of candidates for each history, given their `signals`, `appeal` and `context_lifts`.

        `candidates` is [histories, places] of item indices, and so is every signal.
        """
        value = self._prices.values_of(candidates)
        inputs, row, bias_row, kind, group, is_visits_kind, pair, else_value = _describe(
            candidates,
            value,
            np.array([signals[name] for name in _SIGNALS], np.float32),
            self._kinds,
            self.weights,
            self._bought_with,
            self._in_a_visit,
            self._leading,
        )
        inputs[..., _CONTEXT_COLUMN] = context_lifts
        inputs[..., APPEAL_COLUMN] = appeal
        return TakeFeatures(
            inputs=inputs,
            index=candidates,
            row=row,
            bias_row=bias_row,
            kind=kind,
            group=group,
            is_visits_kind=is_visits_kind,
            pair=pair,
            value=value,
            else_value=else_value,
            share=self._histories.shares(candidates),
        )

    def profits(self, features: TakeFeatures, cost_shares: Floats, cost_ratios: Floats) -> tuple[Floats, Floats]:
        """Return the profit of each candidate's sale, and of what the person would else buy of its kind.

        An item whose cost is not known is taken to have the margin that is usual for its kind. That comes from
        `cost_shares`, a typical item's cost over its value for each history, and a `PriceTables`' `cost_ratios`.
        """
        usual_margins = 1 - cost_shares[:, None] * cost_ratios[features.kind]
        own = _profits(features.value, self._prices.costs_of(features.index), usual_margins)

        latest = self._histories.latest
        events = self._events
        profits_of_events = _profits(
            self._prices.values_of(latest.columns, latest.starts),
            self._prices.costs_of(latest.columns, latest.starts),
            usual_margins=1 - cost_shares[events.rows] * cost_ratios[events.columns],
        )
        channels = np.column_stack([events.values[:, 3], events.values[:, 2] * profits_of_events]).astype(np.float32)
        in_visit = replace(events, values=channels).summed(self._width).at(features.kind, self._width)
        margins = np.divide(in_visit[..., 1], in_visit[..., 0], out=usual_margins, where=in_visit[..., 0] > 0)
        return own, margins * features.else_value


def _profits(values: Floats, costs: Floats, usual_margins: Floats) -> Floats:
    """Return values less costs, with the usual share of a value where either is not known."""
    return np.where(np.isnan(costs) | (values == 0), values * usual_margins, values - costs)


@lru_cache(maxsize=4)
def _every_kind(width: int) -> Bitmaps:
    return Bitmaps.everything(width)


@compiled
def _summarise(
    latest: SparseArrays, values: Float64Vector, in_a_visit: BoolVector, kinds: CatalogueKinds, every_kind: ByteMatrix
) -> tuple[SparseTuple, SparseTuple, SparseTuple, Ints]:
    """Work out which kinds of item each history is about, and which other kinds are bought with those.

    Return its events by kind, their sums for each kind, the kinds that are bought with those, and its leading kinds.

    The first three are matrices of histories by kinds, and the last is [histories, LEADING_KINDS].
    """
    width = len(kinds.tables.usual_values)
    events = _weigh_events(latest, values, in_a_visit, kinds)
    weights = merged(events, width)
    none_taken = np.empty((len(in_a_visit), 0), np.int32)
    leading = best(weights, _VISIT_FIRST, NO_FACTORS, every_kind, none_taken, LEADING_KINDS)
    return events, weights, product(weights, kinds.tables.bought_with, width), leading


@compiled
def _leads(leading_kinds: Int32Matrix, table: SparseArrays, index_of_row: Int32Vector) -> SparseTuple:
    """Return the items that may be add-ons to each history's visit, with a number for how promising each is.

    `table` has a row of promising add-ons for each kind of item, and a last row for any visit. A history gets the sum
    of that last row and the rows of the kinds that it is mainly about, of which the first counts most.
    """
    kinds = np.full((len(leading_kinds), LEADING_KINDS + 1), len(table.starts) - 2, np.int32)
    for history in range(len(kinds)):
        for place in range(LEADING_KINDS):
            kinds[history, place] = leading_kinds[history, place]
    leads = product(countdown(kinds), table, len(index_of_row))
    for cell, row in enumerate(leads.columns):
        leads.columns[cell] = index_of_row[row]
    return leads


def _weigh_events(latest: SparseArrays, values: Floats, in_a_visit: Bools, kinds: CatalogueKinds) -> SparseTuple:
    """Return the kind of each of the histories' latest events, with the four numbers that the event gives that kind.

    They are its weight in the visit under way and in the whole history, and its weight as the item that the visit would
    end up buying, by itself and times its value.
    """
    tables = kinds.tables
    kinds_of_events = np.empty(len(values), np.int32)
    weights = np.empty((len(values), 4), np.float32)
    for history in range(len(in_a_visit)):
        for event in range(latest.starts[history], latest.starts[history + 1]):
            row = row_in_model(kinds.row_of_index, tables.kind_of, latest.columns[event])
            in_visit = latest.values[event, _LAST_VISIT] * in_a_visit[history]
            as_purchase = in_visit * math.exp(tables.item_facts[row, _CONVERSION])
            kinds_of_events[event] = tables.kind_of[row]
            put(weights[event], 0, (in_visit, latest.values[event, _LONG_RUN], as_purchase))
            weights[event, 3] = as_purchase * values[event]
    return SparseTuple(latest.starts, kinds_of_events, weights)


@compiled
def _describe(
    candidates: Int32Matrix,
    values: Float64Matrix,
    signals: Float32Cube,
    kinds: CatalogueKinds,
    weights: SparseArrays,
    bought_with: SparseArrays,
    in_a_visit: BoolVector,
    leading_kinds: Int32Matrix,
) -> tuple[Floats, Ints, Ints, Ints, Ints, Bools, Ints, Floats]:
    """Return the fields of `TakeFeatures` that depend on kinds, with the inputs `context` and `appeal` left at 0.

    `signals` is [_SIGNALS, histories, places]. The two matrices have a row for each history and a column for each kind.
    """
    tables = kinds.tables
    width = len(tables.usual_values)
    all_inputs = np.empty((*candidates.shape, _INPUT_COUNT), np.float32)
    rows = np.empty(candidates.shape, np.int32)
    bias_rows = np.empty(candidates.shape, np.int32)
    all_kinds = np.empty(candidates.shape, np.int32)
    groups = np.empty(candidates.shape, np.int32)
    is_visits_kind = np.empty(candidates.shape, np.bool_)
    pairs = np.empty(candidates.shape, np.int64)
    else_values = np.empty(candidates.shape)
    slots = np.empty(width + 1, np.int32)
    for history in range(len(candidates)):
        inputs = all_inputs[history]
        kind_of = all_kinds[history]
        for place, index in enumerate(candidates[history]):
            row = row_in_model(kinds.row_of_index, tables.kind_of, index)
            rows[history, place] = row
            kind_of[place] = tables.kind_of[row]
            store(inputs, place, 0, zeros(_INPUT_COUNT))
            store(inputs, place, _FIRST_FACT, load(tables.item_facts, row, 0, _FACT_COUNT))
            for number in range(_SIGNAL_COUNT):
                inputs[place, number] = signals[number, history, place]
            inputs[place, _ORGANIC] = max(inputs[place, _ORGANIC], np.float32(_LOWEST_ORGANIC_SCORE))
            inputs[place, _IN_A_VISIT] = in_a_visit[history]
            inputs[place, _CONSTANT] = 1
            else_values[history, place] = tables.usual_values[kind_of[place]]

        _put_interest(inputs, else_values[history], find_cells(weights, history, kind_of, slots), weights)
        _put_bought_with(inputs, find_cells(bought_with, history, kind_of, slots), bought_with)
        for place, value in enumerate(values[history]):
            inputs[place, _RELATIVE_PRICE] = _log_price_ratio(value, else_values[history, place])
            inputs[place, _PRICE] = _log_price_ratio(value, kinds.mean_value)

        main_kind = leading_kinds[history, 0] if in_a_visit[history] else UNKNOWN
        for place, kind in enumerate(kind_of):
            is_in_visit = inputs[place, _KIND_IN_VISIT] > 0
            group = _group_of(inputs, place)
            groups[history, place] = group
            bias_rows[history, place] = UNKNOWN if group == BOUGHT else rows[history, place]
            is_visits_kind[history, place] = is_in_visit
            pairs[history, place] = UNKNOWN if is_in_visit else (main_kind + 1) * width + kind + 1
    return all_inputs, rows, bias_rows, all_kinds, groups, is_visits_kind, pairs, else_values


def _put_interest(inputs: Floats, else_values: Floats, cells: Ints, weights: SparseArrays) -> None:
    """Write how much of a history was spent on each candidate's kind, and what the visit would else buy of that."""
    for place, cell in enumerate(cells):
        if cell != NO_CELL:
            inputs[place, _KIND_IN_VISIT] = math.sqrt(weights.values[cell, 0])
            inputs[place, _KIND_IN_HISTORY] = math.sqrt(weights.values[cell, 1])
            if weights.values[cell, 3] > 0:
                else_values[place] = weights.values[cell, 3] / max(weights.values[cell, 2], 1e-30)


def _put_bought_with(inputs: Floats, cells: Ints, bought_with: SparseArrays) -> None:
    """Write how far beyond chance each candidate's kind is bought with a history. The inputs must have its facts."""
    for place, cell in enumerate(cells):
        if cell != NO_CELL:
            floor = np.float32(_CHANCE_FLOOR) * math.exp(inputs[place, _FIRST_FACT + _KIND_SALES])
            inputs[place, _BOUGHT_WITH_VISIT] = math.log(np.float32(1) + bought_with.values[cell, 0] / floor)
            inputs[place, _BOUGHT_WITH_HISTORY] = math.log(np.float32(1) + bought_with.values[cell, 1] / floor)


def _group_of(inputs: Floats, place: int) -> int:
    """Return which of GROUPS a candidate is in, by its row of TAKE_FEATURES."""
    if inputs[place, _BOUGHT_BEFORE] > 0:
        return BOUGHT
    if inputs[place, _IN_LAST_VISIT] > 0:
        return SEEN
    return SAME_KIND if inputs[place, _KIND_IN_VISIT] > 0 else OTHER_KIND


@compiled
def log_price_ratio(values: Float64Vector, references: Float64Vector) -> Floats:
    """Return the logarithm of each value over its reference, within bounds, and 0 where either is 0."""
    ratios = np.empty(len(values))
    for place, value in enumerate(values):
        ratios[place] = _log_price_ratio(value, references[place])
    return ratios


def _log_price_ratio(value: float, reference: float) -> float:
    if not value * reference > 0:
        return 0.0
    return min(max(math.log(np.float32(value / reference)), -_WIDEST_PRICE_GAP), _WIDEST_PRICE_GAP)
