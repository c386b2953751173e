"""A simulated shop whose true probabilities are known.

A user clicks a shown item with a chance set by its quality, their taste and its position, and a
click leads to a purchase with the item's own chance. Apart from that, on each visit they may buy
any item anyway. A few items sell themselves: they are much wanted, and showing them adds little.

Some users are repeat buyers: they reorder a few staples, and click them readily, but showing them adds almost nothing.
And each visit is a session with a purpose: the user first views a few items of one kind, and favours that kind
until they leave.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import cast

import numpy as np
import polars as pl

from butfor.arrays import Bools, Floats, Ints, sigmoid, top

K = 10
KINDS = ("coats", "shoes", "bags", "knits", "denim", "sport")
NOUNS = ("coat", "shoes", "bag", "jumper", "jeans", "tracksuit")
COLOURS = ("Black", "Navy", "Olive", "Rust", "Cream", "Grey", "Plum", "Teal")
CUTS = ("classic", "slim", "relaxed", "light", "winter", "everyday", "tailored")
STAPLES = 2  # how many items a repeat buyer reorders
REORDERED = 0.4  # the chance that they buy each on a visit
VIEWED = 3  # how many items a session starts with
PURPOSE = 1.5  # what a session adds to the logits of the kind that it is after
POSITION_EFFECTS = np.linspace(0.3, -0.3, K)


@dataclass(frozen=True)
class Visits:
    """What users did on one visit each."""

    clicked: Bools  # by visit and position
    persuaded: Bools  # the same: bought after the click
    bought_anyway: Bools  # by visit and item


class Shop:
    """The users, the items, the old recommender, and the truth about what each user would do."""

    def __init__(
        self,
        seed: int = 0,
        *,
        users: int = 2000,
        items: int = 300,
        self_selling: float = 0.1,
        organic: float = 1.0,
        old_skill: float = 1.0,
        repeat_buyers: float = 0.3,
        sessions: bool = True,
        pickiness: float = 1.0,
    ) -> None:
        """Draw a shop at random.

        `self_selling` is the share of items that sell themselves, and `repeat_buyers` that of users who reorder.
        `organic` scales the purchases that happen without a recommendation, except for those reorders. With an
        `old_skill` of 0, the old recommender's habits have nothing to do with what users like. With `sessions`, each
        visit favours one kind of item. A higher `pickiness` leaves each user fewer items that they want.
        """
        rng = np.random.default_rng(seed)
        self.rng = rng
        self.users = [f"u{n}" for n in range(users)]
        self.items = [f"i{n}" for n in range(items)]
        self.kinds = rng.integers(len(KINDS), size=items)
        self.prices = np.round(rng.lognormal(3.6, 0.45, items), 2)
        self.sells_itself = rng.permutation(items) < self_selling * items

        styles = np.eye(len(KINDS))[self.kinds] + rng.normal(0, 0.2, (items, len(KINDS)))
        taste = rng.normal(0, 1.0, (users, len(KINDS))) @ styles.T
        quality = rng.normal(0, 0.5, items) + 0.6 * self.sells_itself
        self.logits = -3.9 + quality + taste + rng.normal(0, 0.3, (users, 1)) + (pickiness - 1) * (quality + taste - 5)
        closes = np.where(self.sells_itself, 0.03, rng.uniform(0.25, 0.35, items))

        self._habits = rng.spawn(1)[0]  # a stream of its own, so that a shop with no habits is otherwise the same
        self.staples = np.zeros((users, items), bool)
        for user in np.flatnonzero(self._habits.random(users) < repeat_buyers):
            favourites = np.argsort(-taste[user])[: items // 5]
            self.staples[user, self._habits.choice(favourites, STAPLES, replace=False)] = True
        self.logits[self.staples] = -0.5
        self.closes = np.where(self.staples, 0.01, closes)
        self.click = _click_rates(self.logits)
        self._unprompted = organic * np.where(self.sells_itself, 0.3, 0.004)
        self.anyway = np.where(self.staples, REORDERED, self._unprompted * self.click)
        self._sessions = sessions
        self._usual = self.logits.copy()

        fame = old_skill * 0.9 * quality + rng.normal(0, 0.8, items)
        self._old_scores = fame + old_skill * 0.3 * taste + rng.normal(0, 0.5, taste.shape)

    @property
    def caused(self) -> Floats:
        """For each user and item, the chance that showing it makes a purchase which would not have happened."""
        caused: Floats = (1 - self.anyway) * self.click * self.closes
        return caused

    def browse(self, users: Ints) -> Ints:
        """Start a session for each of these users, and return [users, VIEWED], the items that they view in it.

        The shop's true chances then hold for this session. In a shop with no sessions, nobody views anything.
        """
        if not self._sessions:
            return np.zeros((len(users), 0), int)
        wanted = self.kinds == self._habits.choice(self.kinds, (len(users), 1))
        self.logits[users] = self._usual[users] + PURPOSE * (wanted - 1 / len(KINDS))
        self.click[users] = _click_rates(self.logits[users])
        self.anyway[users] = np.where(self.staples[users], REORDERED, self._unprompted * self.click[users])
        return top(np.where(wanted, self.logits[users] + self._habits.gumbel(size=wanted.shape), -np.inf), VIEWED)

    def old_lists(self, users: Ints) -> Ints:
        """Draw the lists that the old recommender shows these users on one visit, as [users, K] item numbers."""
        return top(self._old_scores[users] + self.rng.gumbel(0, 0.6, (len(users), len(self.items))), K)

    def visit(self, users: Ints, lists: Ints) -> Visits:
        """Draw what these users click and buy on being shown these lists.

        `lists` is [users, K] item numbers. A row is all −1 where nothing was shown.
        """
        chances = sigmoid(self.logits[users[:, None], lists] + POSITION_EFFECTS) * (lists >= 0)
        clicked = self.rng.random(lists.shape) < chances
        anyway = self.rng.random((len(users), len(self.items))) < self.anyway[users]
        persuaded = clicked & (self.rng.random(lists.shape) < self.closes[users[:, None], lists])
        return Visits(clicked, persuaded & ~np.take_along_axis(anyway, lists, axis=1), anyway)

    def catalogue(self) -> pl.DataFrame:
        """Return the shop's items as the rows of an items file, with a value, title, kind and price for each."""
        kinds = [KINDS[kind] for kind in self.kinds]
        titles = [
            f"{COLOURS[n % len(COLOURS)]} {CUTS[n % len(CUTS)]} {NOUNS[kind]}" for n, kind in enumerate(self.kinds)
        ]
        return pl.DataFrame(
            {"item_id": self.items, "value": self.prices, "title": titles, "kind": kinds, "price": self.prices}
        )

    def old_log(self, visits_each: int) -> pl.DataFrame:
        """Simulate `visits_each` visits by each user under the old recommender, as the rows of an impressions file."""
        users = np.tile(np.arange(len(self.users)), visits_each)
        lists = self.old_lists(users)
        return pl.DataFrame(
            {
                "user_id": np.array(self.users)[users.repeat(K)],
                "item_id": np.array(self.items)[lists.ravel()],
                "reward": self.visit(users, lists).clicked.ravel().astype(int),
                "position": np.tile(np.arange(1, K + 1), len(users)),
            }
        )


def _click_rates(logits: Floats) -> Floats:
    """Return the chance of a click at a random position, for each logit."""
    return cast(Floats, sum(sigmoid(logits + effect) for effect in POSITION_EFFECTS) / K)


def item_numbers(item_ids: Iterable[str]) -> list[int]:
    """Convert the shop's item ids, such as `i7`, to their numbers."""
    return [int(item_id[1:]) for item_id in item_ids]


def mean_over(truth: Floats, lists: Ints) -> float:
    """Return the mean of a table [users, items] of true figures, over the items in each user's list."""
    return float(np.take_along_axis(truth, lists, axis=1).mean())
