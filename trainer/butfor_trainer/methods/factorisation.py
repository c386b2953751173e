"""Fitting any recipe: choose its penalties and when to stop, then fit it on every row."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import islice

import numpy as np

from butfor.arrays import Floats
from butfor.errors import ButforError
from butfor.model.model import CONTROL, OUTCOME, TREATMENT
from butfor.model.tables import EmbeddingTables, dots
from butfor_trainer.data.dataset import WITHIN_CANDIDATES, Dataset, Impressions, count_across_ranks
from butfor_trainer.data.folds import tuning_rows
from butfor_trainer.fitting import losses
from butfor_trainer.fitting.folding import weighted_sum
from butfor_trainer.fitting.logistic import intercept
from butfor_trainer.fitting.loop import CHECKS, Epoch, descend, minibatch, stop_early
from butfor_trainer.fitting.network import Network, Penalties
from butfor_trainer.fitting.tuning import budget, held_out_loss, search, slope
from butfor_trainer.methods.recipes import Recipe
from butfor_trainer.methods.task import ENOUGH_OF_EACH, Fitted, Options, Task, is_enough, uncalibrated_note


@dataclass(frozen=True)
class Choice:
    """What tuning chose for a recipe."""

    penalties: Penalties
    checks: int = CHECKS  # when to stop
    slope: float = 1.0  # from the method's scores to logits

    def summary(self, knobs: Sequence[str]) -> dict[str, float | str]:
        """For the manifest."""
        chosen = {f"lambda_{k}": round(v, 3) for k, v in asdict(self.penalties).items() if k in knobs}
        return {**chosen, "stopped_at": round(self.checks / CHECKS, 2)}


class Learner:
    """One recipe on one dataset. Minibatches are prepared once, and serve every fit."""

    def __init__(self, recipe: Recipe, dataset: Dataset, options: Options) -> None:
        self.recipe, self.options = recipe, options
        rows = dataset.impressions
        if recipe.sample != "both":
            rows = rows[rows.uniform == (recipe.sample == "uniform")]
        self.dataset, self.rows = replace(dataset, impressions=rows), rows
        self.rate = (count_across_ranks(rows.reward) + 0.5) / (count_across_ranks(rows) + 1)
        self._epoch: Epoch | None = None

    def default(self) -> Choice:
        """A choice that needs no held-out rows. The penalty drops factors smaller than itself, so it starts at half the
        noise level."""
        spread = float(np.sqrt(self.rate * (1 - self.rate)))
        return Choice(Penalties(spread * self.dataset.noise(self.rows) / 2))

    def fit(self, choice: Choice) -> Network:
        """Train a network on all its rows."""
        network, checks = self._start(choice.penalties)
        for _ in islice(checks, choice.checks):
            pass
        return network

    def choose(self, held_out: Impressions, knobs: Sequence[str]) -> Choice:
        """Search these penalties, and when to stop, by the loss on the held-out rows."""
        if min(held_out.reward.sum(), (~held_out.reward).sum()) < ENOUGH_OF_EACH:
            return self.default()
        ranks_only = self.recipe.loss != "cross-entropy"
        tried: dict[Penalties, Choice] = {}
        most = self.options.most_fits or budget(sum(map(np.count_nonzero, self.dataset.counts_across_ranks(self.rows))))

        def loss(penalties: Penalties) -> float:
            self.options.progress("choosing the regularisation", len(tried), most)
            network, checks = self._start(penalties)

            def logits() -> Floats:
                scorer = self.scorer(network, held_out)
                return dots(scorer.users, scorer.items)

            best, lowest = stop_early(network, checks, lambda: held_out_loss(logits(), held_out, rescale=ranks_only))
            scale = slope(logits(), held_out) if ranks_only and best else 1
            tried[penalties] = Choice(penalties, best, scale)
            return lowest

        return tried[search(self.default().penalties, knobs, loss, most)]

    def scorer(self, network: Network, only: Impressions | None = None) -> EmbeddingTables:
        """The network's tables that the recipe predicts with."""
        return network.scorer(treatment=self.recipe.predict_with == "treatment", only=only)

    def _start(self, penalties: Penalties) -> tuple[Network, Iterator[int]]:
        architecture = replace(self.recipe.architecture, tie=self.options.tie)
        draws_items = self.recipe.loss == "pairwise"
        network = Network(self.dataset, architecture, self.rate, self.options.seed, every_item=draws_items)
        loss = {"cross-entropy": losses.cross_entropy, "pairwise": losses.pairwise, "bandit": losses.bandit(self.rate)}[
            self.recipe.loss
        ]
        checks = descend(network, self._epochs(network), loss, penalties, self.options.optimiser)
        return network, checks

    def _epochs(self, network: Network) -> Callable[[], Epoch]:
        if self.recipe.loss == "pairwise":
            rng = np.random.default_rng(self.options.seed)
            return lambda: self._pairwise_epoch(network, rng)
        epoch = self._epoch or Epoch.of(network, self.rows, self._weights(), self.options.seed)
        self._epoch = epoch
        return lambda: epoch

    def _pairwise_epoch(self, network: Network, rng: np.random.Generator) -> Epoch:
        """As LearnBPR: each rewarded item against one drawn afresh from the whole catalogue."""
        liked = self.rows[self.rows.reward]
        others = replace(liked, item=rng.integers(len(self.dataset.items), size=len(liked)))
        return Epoch([minibatch(network, Impressions.joined(liked, others))], len(liked))

    def _weights(self) -> Floats | None:
        """π_uniform / π_control, capped and scaled to a mean of 1. π_control is the logged
        propensity, or else the item's share of the control rows."""
        if self.recipe.weight_cap is None or not len(self.rows):
            return None
        control = ~self.rows.uniform
        _, shown = self.dataset.counts_across_ranks(self.rows, control)
        popularity = shown[self.rows.item] / max(shown.sum(), 1)
        logging = np.where(np.isnan(self.rows.propensity), popularity, self.rows.propensity)
        ratios = 1 / (len(self.dataset.items) * np.maximum(logging, 1e-12))
        weights = np.where(control, np.minimum(ratios, self.recipe.weight_cap), 1)
        scaled: Floats = weights / weights.mean()
        return scaled


def tune(recipe: Recipe, task: Task, knobs: Sequence[str]) -> Choice:
    """Choose on held-out pairs of the data, and on the validation rows if there are any."""
    held_out = tuning_rows(task.dataset, task.options.seed)
    learner = Learner(recipe, task.dataset.without(held_out), task.options)
    if task.validation is not None:
        held_out = Impressions.joined(held_out, task.validation)
    return learner.choose(held_out, knobs)


def fit_recipe(recipe: Recipe, task: Task) -> Fitted:
    """Tune, fit on every row, and set the scores' level."""
    if not count_across_ranks(task.dataset.impressions):
        raise ButforError(
            "this method needs impressions: import some, or use --method auto, which can learn from events alone"
        )
    choice = tune(recipe, task, recipe.knobs)
    task.options.progress("fitting")
    learner = Learner(recipe, task.dataset, task.options)
    if not count_across_ranks(learner.rows):
        raise ButforError(f"it needs {recipe.sample} impressions")
    network = learner.fit(choice)
    scorer, rows = learner.scorer(network), learner.rows

    uniform = rows.representative
    calibrated = is_enough(uniform)
    rows = level_rows(uniform if calibrated else rows)
    level = intercept(choice.slope * scorer.logits(rows.user, rows.item), rows.reward)
    return Fitted(
        {OUTCOME: weighted_sum([(choice.slope, scorer)], level), **cause_tables(network)},
        calibrated,
        choice.summary(recipe.knobs),
        notes=[] if calibrated else [uncalibrated_note(uniform)],
    )


def level_rows(rows: Impressions) -> Impressions:
    """All ranks' rows to set a level by. Draws inside `candidates` are a last resort."""
    whole_catalogue = rows[rows.source != WITHIN_CANDIDATES]
    rows = whole_catalogue if is_enough(whole_catalogue) else rows
    return rows[:: count_across_ranks(rows) // 500_000 + 1].all_gathered()


def cause_tables(network: Network) -> dict[str, EmbeddingTables]:
    """The bare factors on each side of the tie, whose difference is the paper's eq. 13."""
    if network.shape == network.sizes:
        return {}
    width = network.architecture.dimensions
    scorers = {CONTROL: network.scorer(), TREATMENT: network.scorer(treatment=True)}
    return {name: EmbeddingTables(s.users[:, :width], s.items[:, :width]) for name, s in scorers.items()}
