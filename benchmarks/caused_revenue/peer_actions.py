"""The candidates that the peer chooses among, and their features in Vowpal Wabbit's text format.

The candidates are the other items of the category on the page, and all items of the four categories that past visits to
it bought from most beyond chance.
"""

from typing import NamedTuple

import numpy as np

from benchmarks.caused_revenue.plan import no_lists

OTHER_KINDS = 4
PRIOR_VIEWS = 100  # an item's conversion rate is shrunk to its kind's with this weight
LINE = "|i {1} |p {0}_{2} |r {3} |n p:{4:.2f} r:{5:.2f} v:{6:.2f} c:{7:.2f} w:{8:.2f} g:{9:.2f}"


class Offer(NamedTuple):
    """One visit's candidates."""

    items: np.ndarray
    lines: list[str]  # each one's features


class PeerActions:
    """What the past visits say about each item, and the candidates for each page.

    A line has four namespaces: `i` is the item's id, `p` the pair of categories, `r` the item's role (seen before, an
    alternative or an add-on), and `n` its numbers.
    """

    def __init__(self, market, past):
        if (past.on_page < 0).any():
            raise SystemExit("the peer needs a world whose lists stand on an item's page")
        _, self._kind_of = np.unique(market.attributes()["category"], return_inverse=True)
        self._price = market.price / market.price.mean()
        _, buyers, bought = market.respond(past, no_lists(past))

        views = np.bincount(past.viewed[past.viewed >= 0], minlength=market.items) + 1
        sales = np.bincount(bought, minlength=market.items) + 1
        self._popularity = views / self._kind_mean(views)
        kind_rate = self._kind_mean(sales) / self._kind_mean(views)
        self._conversion = (sales + PRIOR_VIEWS * kind_rate) / (views + PRIOR_VIEWS) / kind_rate

        kinds = self._kind_of.max() + 1
        visited_kind = self._kind_of[past.on_page]
        together = np.zeros((kinds, kinds))  # by the kind that was visited, and the kind that was bought
        np.add.at(together, (visited_kind[buyers], self._kind_of[bought]), 1)
        np.fill_diagonal(together, 0)
        visits = np.bincount(visited_kind, minlength=kinds) + 1
        by_chance = np.outer(visits / visits.sum(), together.sum(0) + 1)
        surprise = (together - by_chance) / np.sqrt(by_chance)
        np.fill_diagonal(surprise, -np.inf)
        self._other_kinds = np.argsort(-surprise, 1)[:, :OTHER_KINDS]
        self._bought_with = 100 * np.maximum(together - by_chance, 0) / visits[:, None]  # in a hundred visits
        self._page_offers = [self._page_offer(page) for page in range(market.items)]

    def offers(self, visits):
        """Return each visit's candidates, among which those that it has viewed have the role `seen`."""
        offers = []
        for page, viewed in zip(visits.on_page, visits.viewed.tolist(), strict=True):
            offer = self._page_offers[page]
            lines = list(offer.lines)
            for item in set(viewed) - {page, -1}:
                for action in np.flatnonzero(offer.items == item):
                    lines[action] = lines[action].replace("|r alternative", "|r seen")
            offers.append(Offer(offer.items, lines))
        return offers

    def _kind_mean(self, values):
        return (np.bincount(self._kind_of, values) / np.bincount(self._kind_of))[self._kind_of]

    def _page_offer(self, page):
        kind = self._kind_of[page]
        items = np.flatnonzero(np.isin(self._kind_of, [kind, *self._other_kinds[kind]]))
        items = items[items != page]
        kinds = self._kind_of[items]
        price = self._price[items]
        conversion = self._conversion[items]
        bought_with = self._bought_with[kind, kinds]
        features = {
            "item": items,
            "kind": kinds,
            "role": np.where(kinds == kind, "alternative", "add_on"),
            "price": price,
            "relative_price": np.log(price / self._price[page]),
            "popularity": np.log(self._popularity[items]),
            "conversion": conversion,
            "bought_with": bought_with,
            "guess": price * conversion * np.where(kinds == kind, 1, bought_with),  # at the reward itself
        }
        rows = zip(*(column.tolist() for column in features.values()), strict=True)
        return Offer(items, [LINE.format(kind, *row) for row in rows])
