"""The organic model, from start to end.

The network must learn from tables that do not hold its answers, and there are two ways to build such. People fall
into *folds*, whose histories are looked at through tables of the other people, as a newcomer's will be. And time falls
into *periods*, whose events are foretold from tables of all that came before, as a known customer's will be. The
heads' rows get their signals by fold. The tables that serve are built from everything.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, pairwise, starmap

import numpy as np

from butfor.arrays import Floats
from butfor.log.event import is_of
from butfor.organic.organic import GOAL, KINDS, OrganicFacts, OrganicModel
from butfor.organic.signals import HISTORY_SIGNALS
from butfor.times import DAY, NEVER
from butfor_trainer.data.dataset import Events, Impressions
from butfor_trainer.data.folds import fold_of_each
from butfor_trainer.data.past import PastEvents
from butfor_trainer.data.timeline import Cuts
from butfor_trainer.organic.cuts import draw_cuts
from butfor_trainer.organic.examples import Examples, examples_at
from butfor_trainer.organic.listwise import fit_network
from butfor_trainer.organic.tables import Links, TableMaker
from butfor_trainer.organic.trends import Trends

FOLDS = 4
PERIODS = 0.25, 0.45, 0.65, 0.85  # their starts, as shares of the events
MOST_CUTS = 32_000  # of the folds, and as many of the periods
CUTS_AT_ONCE = 256
LONG_PAUSE = 30 * DAY


class OrganicFit:
    """Fits the `model`, and gives the signals that the heads weigh."""

    def __init__(self, events: Events, past: PastEvents, seed: int, progress: Callable[[str], None]) -> None:
        self._past, self._rng = past, np.random.default_rng(seed)
        self._facts = _facts(events.of_unprompted_people(), past)
        self._tables = TableMaker(events, self._facts, past, seed)
        self._timeline, self._fold_of_user = self._tables.timeline, fold_of_each(past.users, FOLDS, seed)
        self._for_heads = cache(self._without)  # tables are large, so none is kept until the examples have gone

        progress("learning what people do next")
        # Unlike a loop's variable, `starmap` lets go of one table before the next is built.
        examples = chain.from_iterable(starmap(self._examples, chain(self._by_fold(), self._by_period())))
        network = fit_network(Examples.collected(examples, 3 * MOST_CUTS), seed)
        self.model = OrganicModel(self._facts, self._tables.for_serving(), network)

    def signals(self, rows: Impressions) -> dict[str, Floats]:
        """HISTORY_SIGNALS for each row as of its time, by tables that know nothing of its user."""
        signals = {name: np.zeros(len(rows)) for name in HISTORY_SIGNALS}
        times = np.where(rows.timestamp == NEVER, self._past.until, rows.timestamp)
        for fold in range(FOLDS):
            theirs = np.flatnonzero(self._fold_of_user[rows.user] == fold)
            for shelf, places in self._tables.shelves(*self._for_heads(fold), times[theirs]) if len(theirs) else ():
                for name, values in self._past.signals(rows[theirs[places]], shelf, self.model.network).items():
                    signals[name][theirs[places]] = values
        return signals

    def _examples(self, cuts: Cuts, links: Links, trends: Trends) -> Iterator[Examples]:
        kinds = self._facts.kinds_of(self._past.event_types)
        for shelf, places in self._tables.shelves(links, trends, cuts.asked_at):
            for first in range(0, len(places), CUTS_AT_ONCE):
                yield examples_at(cuts[places[first : first + CUTS_AT_ONCE]], self._timeline, kinds, shelf, self._rng)

    def _by_fold(self) -> Iterator[tuple[Cuts, Links, Trends]]:
        """As many folds as it takes to have enough cuts."""
        left = MOST_CUTS
        for fold in range(FOLDS):
            cuts = draw_cuts(self._timeline, self._fold_of_user[self._timeline.events.user] == fold, left, self._rng)
            yield cuts, *self._without(fold)
            if (left := left - len(cuts)) < MOST_CUTS / 4:
                return

    def _by_period(self) -> Iterator[tuple[Cuts, Links, Trends]]:
        """A log with no times has none."""
        tables, times = self._tables, self._tables.times
        bounds = np.unique(np.quantile(times[tables.unprompted], [*PERIODS, 1], method="lower"))
        trends = tables.trends(tables.unprompted)
        for start, end in pairwise(bounds):
            cuts = draw_cuts(self._timeline, (start < times) & (times <= end), MOST_CUTS // len(PERIODS), self._rng)
            yield cuts, tables.links(times <= start, start), trends

    def _without(self, fold: int) -> tuple[Links, Trends]:
        others = self._fold_of_user[self._timeline.events.user] != fold
        return self._tables.links(others), self._tables.trends(others)


def _facts(events: Events, past: PastEvents) -> OrganicFacts:
    counts = np.bincount(events.type, minlength=len(past.event_types))
    commonest = (past.event_types[n] for n in np.argsort(-counts, kind="stable"))
    others = (name for name in commonest if not is_of(name, past.goal_types))
    kinds = {name.lower(): GOAL for name in past.goal_types} | dict(zip(others, range(1, KINDS - 1), strict=False))

    times = np.append(np.sort(events.timestamp), past.until)
    longest = np.diff(times).argmax()
    if (pause := int(times[longest + 1] - times[longest])) < LONG_PAUSE:
        return OrganicFacts(kinds=kinds)
    return OrganicFacts(kinds=kinds, paused_at=int(times[longest]), paused_for=pause - DAY)
