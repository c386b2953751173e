"""What listing an item does: the sales that come through the list, and those that they replace.

    worth = take × (value − displaced)        take = P(opened) × P(bought | opened)

A sale through a list is divided among the four ROLES. As far as the item also sells with no list, the sale may only
have come by another way. That share, `unaided` ÷ take and at most 1, has the role `own` if the person has had the item,
and else `best_seller`, and what it replaces is a sale of the same item. The rest is an `alternative` if the visit is
about the item's kind, and else an `add_on`, and what it replaces is whatever they would else buy of that kind.

Trials measure, for each role, how many sales are replaced in the item's kind and how many elsewhere.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.caused.features import TAKE_FEATURES, TakeFeatures
from butfor.caused.model import CHANCES, GROUPS, ROLES, SEEN, TakeFacts, TakeModel
from butfor.compiled import (
    BoolVector,
    Float32Matrix,
    Float32Vector,
    Float64Vector,
    Int32Vector,
    Int64Vector,
    compiled,
)
from butfor.ids import UNKNOWN
from butfor.settings import IncrementalObjective
from butfor.simd import load, store

_LOWEST_LOGIT = np.float32(-30)  # so that a product of two chances stays above 0 in single precision
_INPUT_COUNT = len(TAKE_FEATURES)
_CHANCE_COUNT = len(CHANCES)
_OWN = ROLES.index("own")  # which `best_seller` follows
_ADD_ON = ROLES.index("add_on")  # which follows `alternative`


class Effects(NamedTuple):
    """What each of some candidates would do at the top of a list. All the arrays have the candidates' shape."""

    take: Floats  # the chance that it is bought through the list
    unaided: Floats  # the chance that it is bought if no list shows it
    value: Floats  # of one sale: the item's value or profit, or 1 under the objective `incremental`
    displaced: Floats  # the value of the sales that one such sale replaces

    @property
    def worth(self) -> Floats:
        """What showing each candidate adds to the person's whole purchases, revenue or profit."""
        worth: Floats = self.take * (self.value - self.displaced)
        return worth

    def in_units(self, factors: Floats) -> "Effects":
        """Return the effects with their money multiplied by `factors`, which must broadcast to their shape."""
        return self._replace(value=self.value * factors, displaced=self.displaced * factors)


class SaleValues(NamedTuple):
    """What one sale of each candidate counts for under an objective, and what the sales that it may replace do."""

    own: Floats
    in_kind: Floats  # of what the person would else buy of its kind
    elsewhere: Floats | float

    @classmethod
    def of(cls, features: TakeFeatures, objective: IncrementalObjective, mean_value: float) -> "SaleValues":
        """Return what each candidate's sale and those it may replace are worth: prices, or 1 for `incremental`.

        The features have no costs, so this cannot give the figures for `incremental_profit`.
        """
        assert objective != "incremental_profit"
        if objective == "incremental":
            ones = np.ones(features.value.shape)
            return cls(ones, ones, 1.0)
        return cls(features.value, features.else_value, mean_value)


class EffectEstimator:
    """A trained take model, set up to estimate the effects of candidates."""

    def __init__(self, model: TakeModel, take_facts: TakeFacts) -> None:
        self.take_facts = take_facts
        self._model = model
        self._placement_numbers = {name: number for number, name in enumerate(take_facts.placements)}
        self._replaced_in_kind = np.array(take_facts.replaced_in_kind)
        self._replaced_elsewhere = np.array(take_facts.replaced_elsewhere)
        # A feature that is newer than the model gets no weight.
        weights = np.zeros((len(GROUPS), len(CHANCES), len(TAKE_FEATURES)), np.float32)
        weights[..., [TAKE_FEATURES.index(name) for name in take_facts.features]] = model.weights.swapaxes(1, 2)
        self._weights = weights.reshape(-1, len(TAKE_FEATURES))

    def placement_numbers(self, names: Sequence[str | None]) -> Ints:
        """Return the number of each named placement's biases, or UNKNOWN for one that training did not meet."""
        return np.array([self._placement_numbers.get(name, UNKNOWN) for name in names], int)

    def chances(self, features: TakeFeatures, placements: Ints) -> Floats:
        """Return each candidate's CHANCES at the top of a list, as [..., CHANCES].

        `placements` are from `placement_numbers`, with one for each row of the candidates.
        """
        chances = _chances(
            features.inputs.reshape(-1, len(TAKE_FEATURES)),
            features.group.ravel(),
            features.bias_row.ravel(),
            features.pair.ravel(),
            placements,
            self._weights,
            self._model,
        )
        return chances.reshape(*features.group.shape, len(CHANCES))

    def effects(self, features: TakeFeatures, placements: Ints, values: SaleValues) -> Effects:
        """Return each candidate's take and what it displaces, in the unit of the `values`."""
        figures = _effects(
            self.chances(features, placements).reshape(-1, len(CHANCES)),
            features.share.ravel(),
            features.group.ravel(),
            features.is_visits_kind.ravel(),
            values.own.ravel(),
            values.in_kind.ravel(),
            np.array(values.elsewhere).ravel(),
            self._replaced_in_kind,
            self._replaced_elsewhere,
        )
        take, unaided, displaced = figures.reshape(3, *features.group.shape)
        return Effects(take, unaided, value=values.own, displaced=displaced)


class RoleSplit(NamedTuple):
    """How each candidate's sales through a list are divided between two of ROLES, which are given by their numbers."""

    anyway: Floats  # the share that may be sales of an item which would have sold anyway
    anyway_role: Ints  # `own` or `best_seller`
    other_role: Ints  # `alternative` or `add_on`

    @classmethod
    def of(cls, features: TakeFeatures, take: Floats, unaided: Floats) -> "RoleSplit":
        """Divide the sales of candidates that have this take, and this chance of selling with no list."""
        return cls(*_split_by_role(features.group, features.is_visits_kind, take, unaided))


def _split_by_role(group: Any, is_visits_kind: Any, take: Any, unaided: Any) -> tuple[Any, Any, Any]:
    """Divide a candidate's sales through a list into those that might have happened anyway, and the rest.

    Return the share of the first sort, the number in ROLES that those have, and the number that the rest have. The
    arguments may be numbers or arrays, so that the compiled loop and the trainer use one rule.
    """
    anyway = np.minimum(unaided / np.maximum(take, 1e-30), 1)
    return anyway, _OWN + (group > SEEN), _ADD_ON - is_visits_kind


@compiled
def _chances(
    inputs: Float32Matrix,
    groups: Int32Vector,
    bias_rows: Int32Vector,
    pairs: Int64Vector,
    placements: Int64Vector,
    weights: Float32Matrix,
    model: TakeModel,
) -> Floats:
    """Apply the logistic regressions for being opened, bought and sold unaided, and return [candidates, CHANCES].

    Each of `placements` is that of an equally long run of the candidates. `weights` has a row for each pair of a
    group and a chance.
    """
    chances = np.empty((len(inputs), _CHANCE_COUNT), np.float32)
    if not len(inputs):
        return chances
    run_length = len(inputs) // max(len(placements), 1)
    for run, placement in enumerate(placements):
        first = run * run_length
        for offset, pair in enumerate(_places_among(model.pair_keys, pairs[first : first + run_length])):
            candidate = first + offset
            biases = load(model.item_biases, _row(model.item_biases, bias_rows[candidate]), 0, _CHANCE_COUNT)
            biases += load(model.pair_biases, _row(model.pair_biases, pair), 0, _CHANCE_COUNT)
            store(chances, candidate, 0, biases)
        for candidate in range(first, first + run_length):
            group = groups[candidate]
            row = load(inputs, candidate, 0, _INPUT_COUNT)
            for chance in range(_CHANCE_COUNT):
                weighed = np.sum(row * load(weights, group * _CHANCE_COUNT + chance, 0, _INPUT_COUNT))
                chances[candidate, chance] += weighed + model.placement_biases[placement, group, chance]

    logits = chances.reshape(-1)
    for place, logit in enumerate(logits):
        logits[place] = np.float32(1) / (np.float32(1) + math.exp(-max(logit, _LOWEST_LOGIT)))
    return chances


def _row(biases: Floats, number: int) -> int:
    """Return the row of a table of biases for a number, which is the last for UNKNOWN."""
    return len(biases) - 1 if number == UNKNOWN else number


def _places_among(keys: Ints, wanted: Ints) -> Ints:
    """Return where each wanted key stands among sorted keys, or UNKNOWN.

    The binary searches take each step together, so that they wait for memory together. They look only between the
    least and the greatest key that is wanted besides UNKNOWN, since one history's pairs are next to each other.
    """
    least = greatest = wanted.max()
    for key in wanted:
        least = least if key == UNKNOWN else min(least, key)
    first = min(np.searchsorted(keys, least), len(keys) - 1)
    places = np.full(len(wanted), first)
    size = np.searchsorted(keys, greatest, "right") - first
    while size > 1:
        half = size // 2
        for number, key in enumerate(wanted):
            places[number] += half * (keys[places[number] + half] <= key)
        size -= half
    for number, key in enumerate(wanted):
        place = 0 if key == UNKNOWN else places[number]
        places[number] = place if len(keys) and keys[place] == key else UNKNOWN
    return places


@compiled
def _effects(
    chances: Float32Matrix,
    shares: Float32Vector,
    groups: Int32Vector,
    is_visits_kind: BoolVector,
    own_values: Float64Vector,
    values_in_kind: Float64Vector,
    values_elsewhere: Float64Vector,
    replaced_in_kind: Float64Vector,
    replaced_elsewhere: Float64Vector,
) -> Floats:
    """Return the candidates' take, their unaided chance and what they displace, as [3, candidates].

    Each of `values_elsewhere` is that of an equally long run of the candidates.
    """
    figures = np.empty((3, len(chances)))
    run_length = len(chances) // max(len(values_elsewhere), 1)
    for candidate, share in enumerate(shares):
        take = chances[candidate, 0] * chances[candidate, 1] * share
        unaided = chances[candidate, 2] * share
        anyway, anyway_role, other_role = _split_by_role(groups[candidate], is_visits_kind[candidate], take, unaided)
        elsewhere = values_elsewhere[candidate // run_length]
        if_anyway = replaced_in_kind[anyway_role] * own_values[candidate] + replaced_elsewhere[anyway_role] * elsewhere
        if_not = replaced_in_kind[other_role] * values_in_kind[candidate] + replaced_elsewhere[other_role] * elsewhere
        figures[0, candidate] = take
        figures[1, candidate] = unaided
        figures[2, candidate] = anyway * if_anyway + (1 - anyway) * if_not
    return figures
