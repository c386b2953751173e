"""What items sell for and cost in each market, in the terms in which a model of caused sales knows prices.

One model serves all markets, and knows what a sale usually brings in the shop's own currency. So an offer's amounts are
divided by two figures before the model sees them, and its scores are multiplied by them afterwards.

- The *rate* is the units of the offer's currency for one of the shop's. Where none was imported, the usual ratio of the
  offers to the model's prices stands in for it.
- The *level* is how much dearer the market usually is, after that.

Both come from the catalogue as it is now, so a market that has opened since training is served as well as any.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.catalogue.amounts import Amounts
from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.offers import NO_OFFERS, MarketOffers
from butfor.catalogue.shop_prices import typical_ratio
from butfor.catalogue.stamps import Stamp
from butfor.caused.model import CausedModel

SAMPLE_SIZE = 500  # items, over which a market's usual figures are taken
NEAR_PAR = 1.5  # if the shop has not said which currency is its own, one within this factor of its prices may be it
_AT_PAR = np.ones((1, 1))


class MarketTerms(NamedTuple):
    """How the amounts in one market's offers compare with the prices that a model knows."""

    rates: Floats  # of each of the market's currencies
    rate: float  # of its commonest currency, which its scores are in
    currency: str | None  # that currency's code; None for the shop's own
    level: float
    is_mixed: bool  # whether its offers have amounts in more than one currency
    cost_share: float | None  # the usual cost of an item there, as a share of its value; None if no cost is known


class BatchPrices:
    """The values and costs of items for each query of a batch, in the model's terms.

    Items are given as an array [queries, places], or as a flat one in which each query's begin at one of `starts`.
    """

    def __init__(self, values: Floats, costs: Floats, markets: Sequence[tuple[MarketOffers, MarketTerms]] = ()) -> None:
        """Take the items' own values and costs by index, and each query's market unless the shop has no offers."""
        self._values = values
        self._costs = costs
        self._markets = markets
        self.has_markets = bool(markets)
        self.levels = np.array([[terms.level] for _, terms in markets]) if markets else _AT_PAR
        self.rates = np.array([[terms.rate] for _, terms in markets]) if markets else _AT_PAR

    def values_of(self, indices: Ints, starts: Ints | None = None) -> Floats:
        """Return what a sale of each item is worth, which is 0 if its value is missing or negative."""
        values: Floats = np.fmax(self._amounts(self._values, attrgetter("values"), indices, starts=starts), 0)
        return values

    def costs_of(self, indices: Ints, starts: Ints | None = None) -> Floats:
        """Return what each item costs the shop, or NaN where that is not known."""
        return self._amounts(self._costs, attrgetter("costs"), indices, starts=starts)

    def _amounts(
        self, own: Floats, column_of: Callable[[MarketOffers], Amounts], indices: Ints, *, starts: Ints | None
    ) -> Floats:
        """Return each item's amount in one column of its query's market's offers, or else its `own`."""
        if not self._markets:
            return own.take(indices)
        if starts is None:
            starts = np.arange(len(indices) + 1) * indices.shape[1]
        flat_indices = indices.ravel()
        pieces = []
        for (offers, terms), (start, end) in zip(self._markets, pairwise(starts.tolist()), strict=True):
            piece = column_of(offers).roughly(flat_indices[start:end])
            if terms.is_mixed:
                currency_numbers = offers.currency_numbers.take(flat_indices[start:end], mode="clip")
                piece = piece * terms.rate / terms.rates[currency_numbers]
            pieces.append(piece)
        sizes = np.diff(starts)
        offered = np.concatenate(pieces) / self.rates.repeat(sizes)
        amounts: Floats = np.where(np.isnan(offered), own[flat_indices], offered) / self.levels.repeat(sizes)
        return amounts.reshape(indices.shape)


class CataloguePrices:
    """One catalogue's values and costs in all its markets, set beside one model."""

    def __init__(
        self, catalogue: Catalogue, model: CausedModel, row_of_index: Ints, earlier: "CataloguePrices | None" = None
    ) -> None:
        """Take each item's row in the model. `earlier`, for the same model, saves work where no price has changed."""
        self._catalogue = catalogue
        self._model = model
        self._row_of_index = row_of_index
        self._terms: dict[tuple[Stamp, bool], MarketTerms] = {}
        self._by_market: dict[str | None, tuple[MarketOffers, MarketTerms]] = {}
        if earlier and earlier._catalogue.stamps.details == catalogue.stamps.details:
            current = {offers.price_stamp for offers in (NO_OFFERS, *catalogue.offers.markets.values())}
            self._terms = {key: terms for key, terms in earlier._terms.copy().items() if key[0] in current}

    def for_batch(self, markets: Sequence[str | None]) -> BatchPrices:
        """Return the prices for a batch of queries, given the market of each."""
        if not self._catalogue.offers:
            return BatchPrices(self._own_values, self._catalogue.costs)
        return BatchPrices(self._own_values, self._catalogue.costs, list(map(self._market, markets)))

    def cost_share(self, market: str | None) -> float | None:
        """Return the usual cost of an item in a market, as a share of its value, or None if no cost is known there."""
        _, terms = self._market(market)
        return terms.cost_share

    def currency(self, market: str | None) -> str | None:
        """Return the currency that scores in a market are in, or None for the shop's own."""
        _, terms = self._market(market)
        return terms.currency

    @cached_property
    def _own_values(self) -> Floats:
        """The items' own values. One that only its offers give a price has the value that training made of those."""
        catalogue = self._catalogue
        if not catalogue.offers:
            return catalogue.values
        values = catalogue.values.copy()
        unpriced = np.flatnonzero(np.isnan(values) & catalogue.offers.offered)
        values[unpriced] = self._trained_values(unpriced)
        return values

    def _trained_values(self, indices: Ints) -> Floats:
        return self._model.prices.values.take(self._row_of_index[indices], mode="clip")

    def _market(self, market: str | None) -> tuple[MarketOffers, MarketTerms]:
        if market not in self._by_market:
            offers = self._catalogue.offers.of(market)
            # Where most of what a market sells has no offers, its few are exceptions, and say nothing of its level.
            sets_level = offers.count > int(np.count_nonzero(self._catalogue.available_without_offers))
            key = offers.price_stamp, sets_level
            if key not in self._terms:
                self._terms[key] = self._work_out_terms(offers, sets_level=sets_level)
            self._by_market[market] = offers, self._terms[key]
        return self._by_market[market]

    def _work_out_terms(self, offers: MarketOffers, *, sets_level: bool) -> MarketTerms:
        """Find a market's rates, level and usual cost. Each step goes by the prices that the one before has scaled."""
        indices = offers.indices
        has_amount = ~(np.isnan(offers.values.roughly(indices)) & np.isnan(offers.costs.roughly(indices)))
        numbers = offers.currency_numbers.take(indices[has_amount], mode="clip")
        counts = np.bincount(numbers, minlength=len(offers.currencies))
        rates = np.array([self._rate_of(offers, number) if count else 1.0 for number, count in enumerate(counts)])
        terms = MarketTerms(
            rates,
            rate=rates[counts.argmax()],
            currency=offers.currencies[counts.argmax()],
            level=1.0,
            is_mixed=bool(counts.max() < counts.sum()),
            cost_share=None,
        )
        prices = BatchPrices(self._catalogue.values, self._catalogue.costs, [(offers, terms)])

        level = None
        if sets_level:
            sample = _sample(indices)
            level = typical_ratio(prices.values_of(sample[None])[0], self._trained_values(sample))
        has_cost = ~np.isnan(self._catalogue.costs)
        has_cost[: len(offers.costs.stored) - 1] |= ~np.isnan(offers.costs.stored[:-1])
        sample = _sample(np.flatnonzero(has_cost))
        values = prices.values_of(sample[None])[0]
        values = np.where(values > 0, values, self._trained_values(sample))
        cost_share = typical_ratio(prices.costs_of(sample[None])[0], values)
        return terms._replace(level=level or 1.0, cost_share=cost_share)

    def _rate_of(self, offers: MarketOffers, number: int) -> float:
        """Return the units of one of a market's currencies for one of the shop's, as imported or as its prices tell."""
        currency = offers.currencies[number]
        known_rates = self._model.facts.rates
        if currency is None:
            return 1.0
        if currency in known_rates:
            return known_rates[currency]
        sample = _sample(offers.indices_in(number))
        ratio = typical_ratio(offers.values.roughly(sample), self._trained_values(sample)) or 1.0
        return 1.0 if not known_rates and 1 / NEAR_PAR < ratio < NEAR_PAR else ratio


def _sample(indices: Ints) -> Ints:
    """Return about SAMPLE_SIZE of the indices, evenly spread."""
    return indices[:: len(indices) // SAMPLE_SIZE + 1]
