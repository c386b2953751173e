"""The compiled loops that work out the organic model's features. `features.py` names them, and calls these.

In all of them `candidates` is [histories, places] of item indices, and a matrix has a row for each history.
"""

import math
from dataclasses import dataclass

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.compiled import Float32Cube, Float32Matrix, Int32Matrix, Record, compiled
from butfor.ids import UNKNOWN
from butfor.organic.item_arrays import FACT_COUNT, ItemArrays, facts_of, revised_position, row_of_factors
from butfor.organic.kernels import NO_CELL, SparseArrays, find_cells
from butfor.organic.organic import ITEM_FACTS
from butfor.organic.recency import DECAYS, OWN, PERSON
from butfor.organic.retrieval_loops import LINK_COUNT
from butfor.organic.sparse import SparseRows
from butfor.simd import load, store, zeros

AFFINITY_WEIGHTS = "whole", "recent"  # each item of the history counts once, or by how lately it was had
_SMALL_AFFINITY = np.float32(0.1)  # the feature is linear in the affinity up to about this, and logarithmic past it

# The network has never met a new item with borrowed features, and may make little of it. So such an item gets at least
# this share of the chance of the older item that it is most like.
LEAST_OF_TWIN = 0.2

_OWN_COUNT = len(OWN)
_DECAY_COUNT = len(DECAYS)
_PERSON_COUNT = len(PERSON)
_FACTORS_AT_ONCE = 16

# Where each group of FEATURES begins.
_FIRST_OWN = 2 * LINK_COUNT
_FIRST_ALIKE = _FIRST_OWN + _OWN_COUNT
_FIRST_AFFINITY = _FIRST_ALIKE + _DECAY_COUNT
_FIRST_FACT = _FIRST_AFFINITY + len(AFFINITY_WEIGHTS)
FIRST_OF_HISTORY = _FIRST_FACT + FACT_COUNT  # the features from here on are the same for all a history's candidates
FEATURE_COUNT = FIRST_OF_HISTORY + _PERSON_COUNT + FACT_COUNT

_REPEATED = ITEM_FACTS.index("repeated")
_HABITS = tuple(map(OWN.index, ["long_run", "visits", "recent_visits", "7_days", "30_days", "120_days"]))
_RECENT_VISITS = OWN.index("recent_visits")
_LONG_RUN = DECAYS.index("long_run")


@dataclass(frozen=True, eq=False)
class PreparedHistories(Record):
    """A batch of people's histories, as the matrices from which their candidates' features are worked out.

    Each matrix has a row for each history.
    """

    person_features: Float32Matrix  # [histories, PERSON]
    latest: SparseRows  # the latest events' items, with a weight for each of DECAYS
    own: SparseRows  # each of its items once, with a weight for each of OWN
    owned_twins: SparseRows  # new items, with the weights of its own items that are their twins
    links: SparseRows  # its neighbours, as `NeighbourTables.neighbours_of` gives them

    def taken(self, rows: list[int]) -> "PreparedHistories":
        """Return the histories at these positions in the batch."""
        matrices = self.latest, self.own, self.owned_twins, self.links
        return PreparedHistories(self.person_features[rows], *[matrix.taken(rows) for matrix in matrices])


@compiled
def describe(candidates: Int32Matrix, histories: PreparedHistories, items: ItemArrays, likeness: Float32Cube) -> Floats:
    """Work out every input of the organic model's network for each candidate, as [histories, places, FEATURES]."""
    features = np.empty((*candidates.shape, FEATURE_COUNT), np.float32)
    for history, indices in enumerate(candidates):
        put_features(features[history], indices, histories, history, items, likeness[history])
    return features


def put_features(
    rows: Floats, indices: Ints, histories: PreparedHistories, history: int, items: ItemArrays, likeness: Floats
) -> None:
    """Work out every input of the network for one history's candidates, and write each one's into its row.

    `indices` are the candidates, and `history` is the history's position in the batch. `likeness` says how alike each
    candidate's words and attributes are to the history's.
    """
    for place, index in enumerate(indices):
        store(rows, place, _FIRST_FACT, facts_of(items, index))
        store(rows, place, _FIRST_ALIKE, load(likeness, place, 0, _DECAY_COUNT))
    _put_affinities(rows, indices, _factor_sums(histories.own, history, items), items)

    slots = np.empty(len(items.row_of_index) + 1, np.int32)
    _put_links(rows, find_cells(histories.links, history, indices, slots), histories.links, history)
    _put_own(rows, find_cells(histories.own, history, indices, slots), histories.own)
    _put_habits(rows, find_cells(histories.owned_twins, history, indices, slots), histories.owned_twins)

    latest = histories.latest
    mean_facts = zeros(FACT_COUNT)
    for cell in range(latest.starts[history], latest.starts[history + 1]):
        mean_facts += facts_of(items, latest.columns[cell]) * latest.values[cell, _LONG_RUN]
    person = load(histories.person_features, history, 0, _PERSON_COUNT)
    for place in range(len(indices)):
        store(rows, place, FIRST_OF_HISTORY, person)
        store(rows, place, FIRST_OF_HISTORY + _PERSON_COUNT, mean_facts)


def _factor_sums(own: SparseArrays, history: int, items: ItemArrays) -> Floats:
    """Return the sums of the factors of a history's items, as [AFFINITY_WEIGHTS, rank]."""
    sums = np.zeros((len(AFFINITY_WEIGHTS), items.factors.shape[1]), np.float32)
    for cell in range(own.starts[history], own.starts[history + 1]):
        recency = min(own.values[cell, _RECENT_VISITS], np.float32(1))
        row = row_of_factors(items, own.columns[cell])
        for column in range(sums.shape[1]):
            sums[0, column] += items.factors[row, column]
            sums[1, column] += items.factors[row, column] * recency
    return sums


def _put_affinities(rows: Floats, indices: Ints, sums: Floats, items: ItemArrays) -> None:
    """Write the features that say how well each candidate suits a person's taste.

    Each is the inner product of the candidate's factors, which are a learned vector, with one of the `sums` of the
    factors of the person's items.

    The factors come from a large table. In a short loop of their own, the processor fetches many items' at once.
    """
    rank = sums.shape[1]
    first_left_over = rank - rank % _FACTORS_AT_ONCE
    for place, index in enumerate(indices):
        row = row_of_factors(items, index)
        whole = zeros(_FACTORS_AT_ONCE)
        recent = zeros(_FACTORS_AT_ONCE)
        for column in range(0, first_left_over, _FACTORS_AT_ONCE):
            factors = load(items.factors, row, column, _FACTORS_AT_ONCE)
            whole += factors * load(sums, 0, column, _FACTORS_AT_ONCE)
            recent += factors * load(sums, 1, column, _FACTORS_AT_ONCE)
        rows[place, _FIRST_AFFINITY] = np.sum(whole)
        rows[place, _FIRST_AFFINITY + 1] = np.sum(recent)

    for place, index in enumerate(indices):
        for number in range(len(AFFINITY_WEIGHTS)):
            affinity = rows[place, _FIRST_AFFINITY + number]
            for column in range(first_left_over, rank):
                affinity += items.factors[row_of_factors(items, index), column] * sums[number, column]
            rows[place, _FIRST_AFFINITY + number] = _arcsinh(affinity / _SMALL_AFFINITY)


def _put_links(rows: Floats, cells: Ints, links: SparseArrays, history: int) -> None:
    """Write the features that say how often people have had each candidate together with a history's items.

    Each strength of a link is written twice: as its square root, and as a share of the strongest such link from this
    history to any item. `cells` has each candidate's cell in `links`, or NO_CELL if nothing links it.
    """
    strongest = zeros(LINK_COUNT)
    for cell in range(links.starts[history], links.starts[history + 1]):
        strongest = np.maximum(strongest, load(links.values, cell, 0, LINK_COUNT))
    for place, cell in enumerate(cells):
        strengths = zeros(LINK_COUNT) if cell == NO_CELL else load(links.values, cell, 0, LINK_COUNT)
        store(rows, place, 0, np.sqrt(strengths))
        store(rows, place, LINK_COUNT, strengths / (strongest + 1e-9))


def _put_own(rows: Floats, cells: Ints, own: SparseArrays) -> None:
    """Write the features that say how often and how lately a person has had each candidate itself.

    `cells` has each candidate's cell in `own`, or NO_CELL if the person's history lacks it.
    """
    for place, cell in enumerate(cells):
        store(rows, place, _FIRST_OWN, zeros(_OWN_COUNT))
        if cell != NO_CELL:
            for number in range(_OWN_COUNT):
                rows[place, _FIRST_OWN + number] = math.log1p(own.values[cell, number])


def _put_habits(rows: Floats, cells: Ints, owned_twins: SparseArrays) -> None:
    """Count a habit of having a new item's twin for the new item too, as far as such items are had again and again.

    The rows must have the candidates' facts, and how much of the history is each one itself.
    """
    for place, cell in enumerate(cells):
        if cell != NO_CELL:
            for number in _HABITS:
                habit = math.log1p(owned_twins.values[cell, number]) * rows[place, _FIRST_FACT + _REPEATED]
                rows[place, _FIRST_OWN + number] = max(rows[place, _FIRST_OWN + number], habit)


def _arcsinh(number: np.float32) -> float:
    """Return the inverse hyperbolic sine, several times as quickly as the C library, which is exact even near 0."""
    size = abs(number)
    return math.copysign(math.log(size + math.sqrt(size * size + np.float32(1))), number)


@compiled
def shares(candidates: Int32Matrix, items: ItemArrays, own: SparseArrays) -> Floats:
    """Return the factor on each candidate's predicted chance, as [histories, places].

    It is under 1 only for a new item that the history does not have, since its features are those of older items.
    """
    all_shares = np.ones(candidates.shape, np.float32)
    for history in range(len(candidates)):
        for place, index in enumerate(candidates[history]):
            position = revised_position(items, index)
            if position != UNKNOWN and not _has(own, history, index):
                all_shares[history, place] = items.shares[position]
    return all_shares


@compiled
def nearest_twins(candidates: Int32Matrix, items: ItemArrays) -> Ints:
    """List, for each history, the older item that is most like each of its new candidates, in the candidates' order.

    A new item with no twin is passed over. Rows are padded with UNKNOWN.
    """
    twins = np.full(candidates.shape, UNKNOWN, np.int32)
    most = 0
    for history in range(len(candidates)):
        count = 0
        for index in candidates[history]:
            position = revised_position(items, index)
            if position != UNKNOWN and items.twin_weights[position] > 0:
                twins[history, count] = items.nearest_twins[position]
                count += 1
        most = max(most, count)
    return twins[:, :most]


@compiled
def revise_scores(scores: Float32Matrix, candidates: Int32Matrix, items: ItemArrays, own: SparseArrays) -> Floats:
    """Adjust the network's log chances for the candidates that are new or are selling fast, as [histories, places].

    A new item gets at least LEAST_OF_TWIN of its nearest twin's chance, and then only its share of that. An item that
    is selling gets at least what its sales warrant. A history's own items keep their scores. Each row of `scores` has
    the candidates', and then those of their `nearest_twins`.
    """
    revised = np.empty(candidates.shape, np.float32)
    for history in range(len(candidates)):
        place_of_twin = candidates.shape[1]
        for place, index in enumerate(candidates[history]):
            revised[history, place] = scores[history, place]
            position = revised_position(items, index)
            if position == UNKNOWN:
                continue
            score = scores[history, place]
            if items.twin_weights[position] > 0:
                least = scores[history, place_of_twin] + math.log(LEAST_OF_TWIN * items.twin_weights[position])
                score = max(score, least)
                place_of_twin += 1
            if not _has(own, history, index):
                score += math.log(items.shares[position])
                revised[history, place] = max(score, math.log(items.least_chances[position]))
    return revised


def _has(own: SparseArrays, history: int, index: int) -> bool:
    """Return whether an item is one of a history's own."""
    return index in own.columns[own.starts[history] : own.starts[history + 1]]
