"""The peer: Vowpal Wabbit's contextual bandit, rewarded with attributed revenue, on the trial's own visits.

It is `--cb_explore_adf`, and learns after every 2,000 visits. Each place in a list is one decision, whose reward is the
item's price if it was clicked there and then bought. It is told each item's category, and learns from the past visits
through its candidates and features.
"""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from vowpalwabbit import Workspace

from benchmarks.caused_revenue.cpu import CpuClock
from benchmarks.caused_revenue.peer_actions import PeerActions
from benchmarks.caused_revenue.plan import Traffic
from butfor_cli.demo.market import K

VISITS_AN_UPDATE = 2000


@dataclass(frozen=True)
class PeerSettings:
    """How the bandit learns. Of the settings tried, the defaults added the most true revenue on seed 100.

    Those differed in learning rate and decay, interactions, namespaces, exploration, reward scale and `--cb_type`.
    Rewards are so rare that it does best with no importance weights (`--clip_p 1`) and without the items' ids.
    """

    vw: str = "--epsilon 0.3 --cb_type mtr --clip_p 1 -l 0.0003 --power_t 0.3 -q rn --ignore i"  # its options
    reward_scale: float = 0.03  # the reward for one unit of revenue


class Ranking(NamedTuple):
    """The bandit's answer for one visit."""

    actions: list[int]  # the best first
    chances: np.ndarray  # of drawing the first of them, the second, and so on


class Decision(NamedTuple):
    """The action that was drawn for one place in a list, and the chance that it had."""

    action: int
    chance: float


class Bandit:
    """A contextual bandit that keeps its model in a folder. Examples go through files, which is by far the quickest."""

    def __init__(self, market, actions, settings, *, folder, rng):
        self._market = market
        self._actions = actions
        self._settings = settings
        self._folder = folder
        self._rng = rng
        self._model = folder / "model"
        self._run([], "--cb_explore_adf", *settings.vw.split(), "-f", self._model)

    def best_lists(self, visits):
        """Return the lists that the bandit thinks best, with nothing explored."""
        offers = self._actions.offers(visits)
        rankings = self._rank(offers)
        return np.array([offer.items[ranking.actions[:K]] for offer, ranking in zip(offers, rankings, strict=True)])

    def serve(self, visits):
        """Show the visits lists that explore, and learn from what they then click and buy."""
        offers = self._actions.offers(visits)
        decisions = [self._draw(ranking) for ranking in self._rank(offers)]
        lists = np.array(
            [
                offer.items[[decision.action for decision in drawn]]
                for offer, drawn in zip(offers, decisions, strict=True)
            ]
        )
        costs = -self._settings.reward_scale * self._attributed_revenue(visits, lists)
        examples = []
        for offer, drawn, list_costs in zip(offers, decisions, costs.tolist(), strict=True):
            examples += self._labelled_examples(offer, drawn, list_costs)
        self._run(examples, "-i", self._model, "-f", self._model, *self._settings.vw.split())

    def _rank(self, offers):
        predictions = self._folder / "predictions"
        examples = ["\n".join(offer.lines) for offer in offers]
        self._run(examples, "-i", self._model, "--testonly", "-p", predictions, *self._settings.vw.split())
        rankings = []
        for line in predictions.read_text().split():
            pairs = np.fromstring(line.replace(":", ","), sep=",")
            rankings.append(Ranking(pairs[::2].astype(int).tolist(), pairs[1::2]))
        return rankings

    def _draw(self, ranking):
        """Fill a list place by place, applying the bandit's chances by rank to the actions that are left."""
        remaining = list(ranking.actions)
        cumulative = ranking.chances.cumsum()
        decisions = []
        for uniform in self._rng.random(K):
            total = cumulative[len(remaining) - 1]
            rank = cumulative.searchsorted(uniform * total)
            decisions.append(Decision(remaining.pop(rank), ranking.chances[rank] / total))
        return decisions

    def _attributed_revenue(self, visits, lists):
        clicks, buyers, items = self._market.respond(visits, lists)
        bought = np.zeros(lists.shape, bool)
        np.logical_or.at(bought, buyers, lists[buyers] == items[:, None])
        return self._market.price[lists] * (clicks & bought)

    def _labelled_examples(self, offer, decisions, costs):
        """Return one example for each place in a list.

        `mtr` regresses on the drawn action alone, so the others, which take most of the time to read, are left out.
        """
        needs_all_actions = "--cb_type mtr" not in self._settings.vw
        others = dict(enumerate(offer.lines)) if needs_all_actions else {}
        examples = []
        for decision, cost in zip(decisions, costs, strict=True):
            others.pop(decision.action, None)
            drawn = f"0:{cost:.5g}:{decision.chance:.5g} {offer.lines[decision.action]}"
            examples.append("\n".join([drawn, *others.values()]))
        return examples

    def _run(self, examples, *arguments):
        data = self._folder / "examples"
        data.write_text("".join(example + "\n\n" for example in examples))
        Workspace(arg_list=["--quiet", "-d", str(data), *map(str, arguments)]).finish()


def run_peer(plan, settings, *, rounds, results):
    """Let the bandit serve the plan's visits, and record after each round what its best lists add."""
    clock = CpuClock()
    traffic = Traffic(plan)
    market = traffic.market
    actions = PeerActions(market, traffic.past)
    with tempfile.TemporaryDirectory() as folder:
        bandit = Bandit(market, actions, settings, folder=Path(folder), rng=np.random.default_rng([plan.seed, 2]))
        for round_number in range(1, rounds + 1):
            served = traffic.served_in(round_number)
            with clock.step("serve"):
                for start in range(0, len(served), VISITS_AN_UPDATE):
                    bandit.serve(served[start : start + VISITS_AN_UPDATE])
            tested = traffic.tested_after(round_number)
            with clock.step("judge"):
                added = market.added(tested, bandit.best_lists(tested))
                best = market.added(tested, market.best_lists(tested))
            figures = {"best": best, "shares": {"default": added / best}, "cpu": clock.take()}
            results.append(plan, round_number, figures)
