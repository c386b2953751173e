"""`auto`: CausE, the organic model and further signals, weighed by a head on the best evidence that the log has.

The head learns from explored impressions where there are enough. Failing that, the organic order is served, if events
are the larger part of what is known. Failing that too, the head learns from control impressions, or to tell liked
pairs from random ones. Whatever scores one of its rows is built without that row's pair.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

import numpy as np

from butfor.arrays import Floats
from butfor.model.model import OUTCOME
from butfor.model.tables import EmbeddingTables
from butfor.organic.signals import ORGANIC_SCORE
from butfor_trainer.data.dataset import CONTROL, Dataset, Impressions, count_across_ranks
from butfor_trainer.data.folds import MAX_HELD_OUT, folds
from butfor_trainer.fitting.folding import centred, trimmed, user_means, weighted_sum
from butfor_trainer.fitting.logistic import intercept
from butfor_trainer.fitting.network import Architecture, Network
from butfor_trainer.methods import incremental
from butfor_trainer.methods.factorisation import Choice, Learner, cause_tables, level_rows, tune
from butfor_trainer.methods.head import Head, Scored
from butfor_trainer.methods.recipes import Recipe
from butfor_trainer.methods.task import Fitted, Options, Task, is_enough, uncalibrated_note
from butfor_trainer.organic.fit import OrganicFit
from butfor_trainer.signals.sources import build_signals

RECIPE = Recipe(Architecture(items="split", positions=True, attributes=True))
BASE, BASE_LEVEL, TASTE = "cause", "user_level", "liking/loose"
FEWEST_EVENTS = 50  # for an organic model, where there are impressions to learn from
FOLDS = 5
RANDOM_PAIRS = 5  # for each liked pair, where there is nothing else to learn from


@dataclass(frozen=True)
class Builder:
    """Builds the signals from whatever part of the data it is given."""

    options: Options
    base: Choice | None
    kinds: Sequence[str]
    levels_apart: bool  # as `Head.fit_around_organic` needs

    def build(
        self, dataset: Dataset, only: Container[str] | None = None
    ) -> tuple[dict[str, EmbeddingTables], Network | None]:
        """The signals by name, CausE's among them, and CausE's network. `only` is as for `build_signals`."""
        network = Learner(RECIPE, dataset, self.options).fit(self.base) if self.base else None
        others = build_signals(dataset, self.kinds, self.options.seed, with_rates=bool(self.base), only=only)
        signals = ({BASE: network.scorer()} if network else {}) | others
        if self.levels_apart:
            level = {BASE_LEVEL: user_means(signals[BASE])} if network else {}
            if rate := signals.get("user_rate"):
                # Against the unknown user's, which is the overall rate. That is lower whenever a fold with many
                # rewards is left out, and a head that hardly shrinks users' levels would learn to read it.
                level["user_rate"] = EmbeddingTables(rate.users - rate.users[-1], rate.items)
            signals = {
                name: each if name.startswith("user_") else centred(each) for name, each in signals.items()
            } | level
        return signals, network


def fit_auto(task: Task) -> Fitted:
    """Fit the organic model, tune CausE, cross-fit the head, and model goal events if there are enough."""
    dataset, rows = task.dataset, task.dataset.impressions
    explored, uniform = rows[rows.uniform], rows.representative
    judged, calibrated, has_base = is_enough(explored), is_enough(uniform), is_enough(rows)
    organic, organic_leads = _fit_organic(task, has_base)

    knobs = RECIPE.knobs + ["attributes"] * bool(dataset.item_features or dataset.user_features)
    knobs += ["tastes"] * bool(dataset.item_features)
    # Only explored rows can say what being shown by the old recommender is worth.
    kinds = ["liking", "exposure"] if judged and count_across_ranks(rows.foreign) else ["liking"]
    builder = Builder(task.options, tune(RECIPE, task, knobs) if has_base else None, kinds, organic_leads)

    if organic_leads and not judged:
        head, typical = Head({ORGANIC_SCORE: 1.0}, 0.0, organic_order=True), np.zeros(1)
    else:
        evidence = explored if judged else rows if has_base else _liked_and_random(dataset, task.options.seed)
        head, typical = _fit_head(builder, task, evidence, organic)
    task.options.progress("fitting")

    def fit_outcome(part: Dataset) -> tuple[EmbeddingTables, Network | None]:
        # Where the vectors rank nothing, `similar_to` and drift still need them to hold tastes.
        served = replace(head, weights={**head.weights, TASTE: 1.0}) if head.organic_order else head
        built, network = builder.build(part, served.weights)
        return served.folded(built), network

    outcome, network = fit_outcome(dataset)
    if calibrated and not head.organic_order:
        outcome = _without_inflation(outcome, uniform, typical, task.options.seed)
    fitted = Fitted({OUTCOME: outcome}, calibrated, signals=dict(head.influence))
    if organic:
        fitted.organic, fitted.blends[OUTCOME] = organic.model, head.blend
    if builder.base and network:
        fitted.scorers |= cause_tables(network)
        fitted.hyperparameters = builder.base.summary(knobs)
    if not calibrated:
        fitted.notes.append(uncalibrated_note(uniform))
    if not has_base:
        fitted.notes.append(
            "It learned only from what users did. A log of what was shown and ignored "
            "(`butfor import impressions`) would tell it more."
        )
    if reason := incremental.why_not_modelled(dataset):
        fitted.notes += [reason] if count_across_ranks(dataset.goal_shown) else []
    else:
        incremental.add_incremental(fitted, task, lambda part: fit_outcome(part)[0], organic)
    return fitted


def _fit_organic(task: Task, has_base: bool) -> tuple[OrganicFit | None, bool]:
    """The organic model if the log has events for one, and whether they outnumber the rewards that bear no mark of
    butfor's own ranking."""
    dataset, rows = task.dataset, task.dataset.impressions
    unprompted = count_across_ranks(~dataset.events.prompted)
    rewards = count_across_ranks(rows.reward & (rows.foreign | rows.uniform))
    if task.past is None or unprompted < (FEWEST_EVENTS if has_base or rewards else 1):
        return None, False
    organic = OrganicFit(dataset.events.all_gathered(), task.past, task.options.seed, task.options.progress)
    return organic, unprompted >= rewards


def _fit_head(builder: Builder, task: Task, evidence: Impressions, organic: OrganicFit | None) -> tuple[Head, Floats]:
    """With it, the history's part of each of its rows' logits."""
    parts, scored = folds(task.dataset, evidence, FOLDS, task.options.seed, by_hour=bool(organic)), []
    for n, fold in enumerate(parts):
        task.options.progress("cross-fitting the signals", n, len(parts))
        built, network = builder.build(task.dataset.before_showing(fold) if organic else task.dataset.without(fold))
        if network and not fold.uniform.all():
            # Else the head would credit items with the positions that they were given.
            effects = network.position_biases.detach().numpy()[fold.position]
            fold = replace(fold, offset=effects - effects.mean())
        scored.append(Scored.by(built, fold, organic))
    validation = Scored.by(built, task.validation, organic) if task.validation and builder.base else None
    fit, rows = Head.fit_around_organic if builder.levels_apart else Head.fit, Scored.joined(scored)
    head = fit(rows, {BASE: 1.0}, validation)
    return head, np.atleast_1d(head.blend.of(rows.signals))


def _without_inflation(
    scorer: EmbeddingTables, uniform: Impressions, from_histories: Floats, seed: int
) -> EmbeddingTables:
    """The head saw each pair without its own history, but the model that serves has it, and scores
    liked pairs higher. So the level is lowered until the uniform rows' users and items, paired at
    random, get the rate that was seen. It is never raised, as filters can favour real pairs."""
    rows, rng = level_rows(uniform), np.random.default_rng(seed)
    rows = rows[np.tile(np.arange(len(rows)), 1 + MAX_HELD_OUT // len(rows))]
    logits = scorer.logits(rows.user, rng.permutation(rows.item))
    shift = intercept(logits + rng.choice(from_histories, len(logits)), rows.reward)
    return trimmed(weighted_sum([(1, scorer)], min(shift, 0)))


def _liked_and_random(dataset: Dataset, seed: int) -> Impressions:
    """Rows for a head that only has to rank. The random pairs are a yardstick, drawn for the same
    users; they are never taken for items that were shown and ignored."""
    liked = dataset.liked[:: count_across_ranks(dataset.liked) // MAX_HELD_OUT + 1]
    users = np.tile(liked.user, 1 + RANDOM_PAIRS)
    drawn = np.random.default_rng(seed).integers(len(dataset.items), size=len(users) - len(liked))
    items, is_liked = np.append(liked.item, drawn), np.arange(len(users)) < len(liked)
    # With this offset, a score is the chance that a pair is among the liked ones.
    offset = np.log(len(dataset.users) * len(dataset.items) / (RANDOM_PAIRS * count_across_ranks(dataset.liked)))
    return Impressions.plain(users, items, is_liked, CONTROL, offset)
