"""Fitting p₁ and p₀: the chance of a goal event on an item if it is shown, and if it is not.

They are stored as the predictions SHOWN and ORGANIC. Each side has a CausE base of its own. Each also has a head, over
both bases, the outcome model and the user's history, which is fitted on the rows that chance alone put on that side.

Goal events are few and clicks are many, so p₁ starts from the outcome model, and leaves it only as far as the evidence
says. The history tells p₀ what someone is about to buy anyway, such as what they reorder every month.
"""

from collections.abc import Callable
from dataclasses import replace

from butfor.model.manifest import Blend
from butfor.model.model import ORGANIC, OUTCOME, SHOWN
from butfor.model.tables import EmbeddingTables
from butfor.organic.signals import ORGANIC_SCORE
from butfor_trainer.data.dataset import Dataset, Impressions
from butfor_trainer.data.folds import make_folds
from butfor_trainer.fitting.network import Architecture
from butfor_trainer.methods.factorisation import RecipeTrainer
from butfor_trainer.methods.head import Head, ScoredRows
from butfor_trainer.methods.recipes import Recipe
from butfor_trainer.methods.task import MIN_OF_EACH_OUTCOME, MethodOutput, TrainingOptions, TrainingTask, can_set_level
from butfor_trainer.organic.fit import OrganicFit

RECIPE = Recipe(Architecture(items="split", dimensions=8, positions=True, attributes=True))
FOLDS = 3
TOO_FEW_GOALS_NOTE = (
    "The incremental objectives are not modelled, so requests for them are ranked by outcome. "
    f"They take {MIN_OF_EACH_OUTCOME} goal events on items that butfor showed, and as many on "
    "eligible items that it did not."
)


def has_enough_goals(dataset: Dataset) -> bool:
    """Return whether both the shown and the unshown items have enough goal events to model their chance.

    Under torchrun, every rank must call this.
    """
    return can_set_level(dataset.goal_shown) and can_set_level(dataset.goal_unshown)


def add_incremental(
    output: MethodOutput,
    task: TrainingTask,
    *,
    refit_outcome: Callable[[Dataset], EmbeddingTables],
    organic: OrganicFit | None,
) -> None:
    """Fit the chances of a goal event on an item if it is shown (p₁) and if it is not (p₀), and add them to `output`.

    They become the predictions SHOWN and ORGANIC. With `organic`, each also gets a `Blend`, its weights on the user's
    history. `output` must already have the OUTCOME tables, which predict a reward under uniform exposure.
    `refit_outcome` fits those tables again on a part of the dataset, for cross-fitting. Under torchrun, every rank must
    call this.
    """
    evidence = _cross_fit(task, refit_outcome, organic)
    outcome_blend = output.blends.get(OUTCOME, Blend())
    priors = {
        SHOWN: {OUTCOME: float(outcome_blend.vectors), **outcome_blend.signals},
        ORGANIC: {ORGANIC: 1.0} if outcome_blend.vectors else {ORGANIC_SCORE: 1.0},
    }
    signals = _build_signals(task.dataset, output.predictions[OUTCOME], task.options)
    for side in SHOWN, ORGANIC:
        head = Head.fit(evidence[side], priors[side])
        output.predictions[side] = head.fold(signals)
        if organic:
            output.blends[side] = head.blend


def _cross_fit(
    task: TrainingTask, refit_outcome: Callable[[Dataset], EmbeddingTables], organic: OrganicFit | None
) -> dict[str, ScoredRows]:
    """Return each side's evidence, scored by signals that were built without its fold of either side."""
    dataset = task.dataset
    options = task.options
    evidence = {SHOWN: _best_evidence(dataset.goal_shown), ORGANIC: _best_evidence(dataset.goal_unshown)}
    folds = {
        side: make_folds(dataset, rows, FOLDS, seed=options.seed, make_all=True) for side, rows in evidence.items()
    }
    scored: dict[str, list[ScoredRows]] = {SHOWN: [], ORGANIC: []}
    for number in range(FOLDS):
        options.progress("cross-fitting what showing an item causes", number, FOLDS)
        remaining = dataset.without(Impressions.joined(folds[SHOWN][number], folds[ORGANIC][number]))
        signals = _build_signals(remaining, refit_outcome(remaining), options)
        for side in SHOWN, ORGANIC:
            scored[side].append(ScoredRows.score(folds[side][number], signals, organic))
    return {side: ScoredRows.joined(scored_folds) for side, scored_folds in scored.items()}


def _best_evidence(rows: Impressions) -> Impressions:
    """Return the rows that chance alone put on this side, or all of them if those are too few."""
    uniform = rows[rows.uniform]
    return uniform if can_set_level(uniform) else rows


def _build_signals(dataset: Dataset, outcome: EmbeddingTables, options: TrainingOptions) -> dict[str, EmbeddingTables]:
    """Fit each side's base, and return both with the outcome model, as the signals that the two heads weigh."""

    def fit_base(rows: Impressions) -> EmbeddingTables:
        learner = RecipeTrainer(RECIPE, replace(dataset, impressions=rows), options)
        return learner.fit(learner.default_hyperparameters()).export_tables()

    return {OUTCOME: outcome, SHOWN: fit_base(dataset.goal_shown), ORGANIC: fit_base(dataset.goal_unshown)}
