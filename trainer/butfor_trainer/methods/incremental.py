"""p₁ and p₀: the chance of a goal event on an item if it is shown, and if it is not.

Each has a CausE base of its own, and a head, fitted on rows that chance alone put on its side, over
both bases, the outcome model and the user's history. Goal events are few and clicks are many, so p₁
starts from the outcome model, and leaves it only as far as the evidence says. The history tells p₀ what
someone is about to buy anyway, such as what they reorder every month.
"""

from collections.abc import Callable
from dataclasses import replace

from butfor.model.manifest import Blend
from butfor.model.model import ORGANIC, OUTCOME, SHOWN
from butfor.model.tables import EmbeddingTables
from butfor.organic.signals import ORGANIC_SCORE
from butfor_trainer.data.dataset import Dataset, Impressions
from butfor_trainer.data.folds import folds
from butfor_trainer.fitting.network import Architecture
from butfor_trainer.methods.factorisation import Learner
from butfor_trainer.methods.head import Head, Scored
from butfor_trainer.methods.recipes import Recipe
from butfor_trainer.methods.task import ENOUGH_OF_EACH, Fitted, Options, Task, is_enough
from butfor_trainer.organic.fit import OrganicFit

RECIPE = Recipe(Architecture(items="split", dimensions=8, positions=True, attributes=True))
FOLDS = 3


def why_not_modelled(dataset: Dataset) -> str | None:
    """A note for the user, or None if there are enough goal events."""
    if is_enough(dataset.goal_shown) and is_enough(dataset.goal_unshown):
        return None
    return (
        "The incremental objectives are not modelled, so requests for them are ranked by outcome. "
        f"They take {ENOUGH_OF_EACH} goal events on items that butfor showed, and as many on "
        "eligible items that it did not."
    )


def add_incremental(
    fitted: Fitted, task: Task, refit_outcome: Callable[[Dataset], EmbeddingTables], organic: OrganicFit | None
) -> None:
    """Add the scorers SHOWN and ORGANIC. `refit_outcome` fits the outcome model again without a fold."""
    dataset, options = task.dataset, task.options
    sides = {SHOWN: dataset.goal_shown, ORGANIC: dataset.goal_unshown}
    evidence = {name: rows[rows.uniform] if is_enough(rows[rows.uniform]) else rows for name, rows in sides.items()}
    parts = {name: folds(dataset, rows, FOLDS, options.seed, every=True) for name, rows in evidence.items()}
    scored: dict[str, list[Scored]] = {name: [] for name in sides}
    for n in range(FOLDS):
        options.progress("cross-fitting what showing an item causes", n, FOLDS)
        rest = dataset.without(Impressions.joined(*(parts[name][n] for name in sides)))
        signals = _signals(rest, refit_outcome(rest), options)
        for name in sides:
            scored[name].append(Scored.by(signals, parts[name][n], organic))

    outcome = fitted.blends.get(OUTCOME, Blend())
    starts = {
        SHOWN: {OUTCOME: float(outcome.vectors), **outcome.signals},
        ORGANIC: {ORGANIC: 1.0} if outcome.vectors else {ORGANIC_SCORE: 1.0},
    }
    signals = _signals(dataset, fitted.scorers[OUTCOME], options)
    for name in sides:
        head = Head.fit(Scored.joined(scored[name]), starts[name])
        fitted.scorers[name] = head.folded(signals)
        if organic:
            fitted.blends[name] = head.blend


def _signals(dataset: Dataset, outcome: EmbeddingTables, options: Options) -> dict[str, EmbeddingTables]:
    def base(rows: Impressions) -> EmbeddingTables:
        learner = Learner(RECIPE, replace(dataset, impressions=rows), options)
        return learner.fit(learner.default()).scorer()

    return {OUTCOME: outcome, SHOWN: base(dataset.goal_shown), ORGANIC: base(dataset.goal_unshown)}
