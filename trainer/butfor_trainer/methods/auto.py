"""`auto`: CausE and further signals, weighed by a head on the best evidence that the log has.

The head learns from uniform impressions where there are enough, and is then calibrated. Failing
that it learns from control impressions, and failing those, to tell liked pairs from random ones.
Whatever scores one of its rows is built without that row's pair.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from butfor.arrays import Floats
from butfor.model.model import OUTCOME
from butfor.model.scorer import Scorer
from butfor_trainer.data.holdout import MAX_HELD_OUT, folds
from butfor_trainer.data.log import CONTROL, Impressions, Log, Pairs, count
from butfor_trainer.fitting.logistic import log_losses
from butfor_trainer.fitting.network import Architecture, Network
from butfor_trainer.methods import incremental, signals
from butfor_trainer.methods.factorisation import Choice, Learner, cause_tables, tune
from butfor_trainer.methods.head import Head
from butfor_trainer.methods.recipes import Recipe
from butfor_trainer.methods.task import Fitted, Options, Task, is_enough, uncalibrated_note

RECIPE = Recipe(Architecture(items="split", positions=True, attributes=True))
BASE = "cause"
FOLDS = 5
RANDOM_PAIRS = 5  # for each liked pair, where there is nothing else to learn from

Variant = tuple[str, float | None]  # a signal, and its λ if it has one


@dataclass(frozen=True)
class Builder:
    """Builds the signals from whatever part of the log it is given."""

    options: Options
    base: Choice | None
    kinds: Sequence[str]

    def build(
        self, log: Log, ridges: Mapping[str, Sequence[float]]
    ) -> tuple[dict[Variant, Scorer], Network | None]:
        kinds = {name: signals.FEEDBACK[name](log) for name in self.kinds}
        built: dict[Variant, Scorer] = {}
        network = None
        if self.base:
            network = Learner(RECIPE, log, self.options).fit(self.base)
            built[BASE, None] = network.scorer()
        for name, pairs in kinds.items():
            fits = signals.factors(log, pairs, ridges[name], self.options.seed)
            built |= {(name, ridge): scorer for ridge, scorer in fits.items()}
        tallies = signals.tallies(log, kinds, with_rates=bool(self.base))
        return built | {(name, None): scorer for name, scorer in tallies.items()}, network

    def score(self, log: Log, *row_sets: Pairs) -> list[dict[Variant, Floats]]:
        built, _ = self.build(log, dict.fromkeys(self.kinds, signals.RIDGES))
        return [{v: s.logits(rows.user, rows.item) for v, s in built.items()} for rows in row_sets]


def fit_auto(task: Task) -> Fitted:
    log, rows = task.log, task.log.impressions
    uniform = rows[rows.uniform]
    calibrated, has_base = is_enough(uniform), is_enough(rows)
    knobs = RECIPE.knobs + ["attributes"] * bool(log.item_features or log.user_features)
    knobs += ["tastes"] * bool(log.item_features)
    # Only uniform rows can say what being shown by the old recommender is worth.
    kinds = ["liking", "exposure"] if calibrated and count(rows.foreign) else ["liking"]
    builder = Builder(task.options, tune(RECIPE, task, knobs) if has_base else None, kinds)

    evidence = (
        uniform if calibrated else rows if has_base else _liked_and_random(log, task.options.seed)
    )
    head, ridges = _fit_head(builder, task, evidence, use_validation=has_base)
    task.options.progress("fitting")

    def fit_outcome(part: Log) -> tuple[Scorer, Network | None]:
        built, network = builder.build(part, {name: [ridge] for name, ridge in ridges.items()})
        return head.folded({name: scorer for (name, _), scorer in built.items()}), network

    outcome, network = fit_outcome(log)
    fitted = Fitted({OUTCOME: outcome}, calibrated)
    fitted.signals = {name: round(weight, 4) for name, weight in head.influence.items()}
    fitted.hyperparameters = {f"lambda_{name}": ridge for name, ridge in ridges.items()}
    if builder.base and network:
        fitted.scorers |= cause_tables(network)
        fitted.hyperparameters |= builder.base.summary(knobs)
    if not calibrated:
        fitted.notes.append(uncalibrated_note(uniform))
    if not has_base:
        fitted.notes.append(
            "It learned only from what users liked. A log of what was shown and ignored "
            "(`butfor import impressions`) would tell it more."
        )
    if reason := incremental.why_not_modelled(log):
        fitted.notes += [reason] if count(log.shown) else []
    else:
        fitted.scorers |= incremental.fit_incremental(
            log, outcome, lambda part: fit_outcome(part)[0], task.options
        )
    return fitted


def _fit_head(
    builder: Builder, task: Task, evidence: Impressions, *, use_validation: bool
) -> tuple[Head, dict[str, float]]:
    """The best head, and the ALS λs that it goes with."""
    validation = task.validation if task.validation is not None and use_validation else evidence[:0]
    parts = folds(task.log, evidence, FOLDS, task.options.seed)
    scored = []
    for n, fold in enumerate(parts):
        task.options.progress("cross-fitting the signals", n, len(parts))
        scored.append(builder.score(task.log.without(fold), fold, validation))
    rows = Impressions.joined(*parts)
    values = {v: np.concatenate([of_fold[v] for of_fold, _ in scored]) for v in scored[0][0]}

    def trial(ridges: dict[str, float]) -> tuple[float, Head, dict[str, float]]:
        def chosen(variants: Mapping[Variant, Floats]) -> dict[str, Floats]:
            return {name: x for (name, ridge), x in variants.items() if ridge == ridges.get(name)}

        head = Head.fit(chosen(values), rows, BASE)
        checked = log_losses(head.logits(chosen(scored[0][1])), validation.reward).sum()
        return head.loss + checked, head, ridges

    grid = product(signals.RIDGES, repeat=len(builder.kinds))
    trials = (trial(dict(zip(builder.kinds, ridges, strict=True))) for ridges in grid)
    return min(trials, key=lambda each: each[0])[1:]


def _liked_and_random(log: Log, seed: int) -> Impressions:
    """Rows for a head that only has to rank. The random pairs are a yardstick, drawn for the same
    users; they are never taken for items that were shown and ignored."""
    liked = log.liked[:: count(log.liked) // MAX_HELD_OUT + 1]
    users = np.tile(liked.user, 1 + RANDOM_PAIRS)
    drawn = np.random.default_rng(seed).integers(len(log.items), size=len(users) - len(liked))
    items, is_liked = np.append(liked.item, drawn), np.arange(len(users)) < len(liked)
    # With this offset, a score is the chance that a pair is among the liked ones.
    offset = np.log(len(log.users) * len(log.items) / (RANDOM_PAIRS * count(log.liked)))
    return Impressions.plain(users, items, is_liked, CONTROL, offset)
