"""Each item's *correction*: how much more or less often it is rewarded when shown than the organic score would suggest.

What people turn to by themselves may be a false guide to what they answer to, and the explored impressions are often
too few to say for which items. So this regression learns from those that another system chose as well:

    logit = slope · organic score + correction[item] + intercepts for the source, the position and the placement

butfor's own lists never count, or it would learn its own habits.
"""

from dataclasses import dataclass

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.model.tables import EmbeddingTables
from butfor.organic.signals import ORGANIC_SCORE
from butfor_trainer.data.dataset import POSITIONS, SOURCES, Dataset, Impressions, count_across_ranks
from butfor_trainer.data.folds import sample_by_reward
from butfor_trainer.fitting.folding import item_score_tables
from butfor_trainer.fitting.logistic import log_losses
from butfor_trainer.fitting.multilevel import Factor, MultilevelFit, WeightPrior, fit_multilevel

CORRECTION = "correction"  # the signal's name
FIRST_DEVIATION = 0.3  # of the items' corrections, until the data says otherwise
# The prior gets only this share of the deviation that predicts best, since a list is an argmax, and finds the items
# that were lucky.
DEVIATION_SHARE = 0.5
CLEAR_GAIN = 3  # standard errors


@dataclass(frozen=True)
class ItemCorrections:
    """The items' corrections, and the weight of the organic score that goes with them."""

    tables: EmbeddingTables  # whose score is the item's correction, whoever the user
    organic_slope: float
    fold_of_user: Ints
    without_fold: Floats  # [folds, items + 1]: the corrections as fitted on the people outside each fold

    @property
    def weights(self) -> dict[str, float]:
        """The regression's weight for each of its two signals, by name."""
        return {ORGANIC_SCORE: self.organic_slope, CORRECTION: 1.0}

    def held_out(self, rows: Impressions) -> Floats:
        """Return the correction of each row's item, as fitted without any impression of the row's user."""
        return self.without_fold[self.fold_of_user[rows.user], rows.item]


def select_correction_rows(dataset: Dataset, seed: int) -> Impressions | None:
    """Return a sample of all ranks' impressions whose items chance or another system chose.

    It is None unless most of their rewards are the other system's, since they then tell little that the explored ones
    do not. Under torchrun, every rank must call this.
    """
    rows = dataset.impressions
    if count_across_ranks(rows.reward & rows.foreign) <= count_across_ranks(rows.reward & rows.uniform):
        return None
    return sample_by_reward(dataset, rows[rows.foreign | rows.uniform], seed)


def fit_corrections(
    rows: Impressions, organic_scores: Floats, *, fold_of_user: Ints, item_count: int
) -> ItemCorrections | None:
    """Fit the items' corrections, or return None unless they clearly help to predict the rewards of held-out people.

    `organic_scores` has a score for each row, and `fold_of_user` a fold for each user and last for the unknown one.
    """
    regression = _CorrectionRegression(rows, organic_scores, item_count)
    fold_of_row = fold_of_user[rows.user]
    without_fold = np.zeros((fold_of_user.max() + 1, item_count + 1))
    gains = np.zeros(len(rows))
    for fold in np.unique(fold_of_row):
        held_out = np.flatnonzero(fold_of_row == fold)
        others = np.flatnonzero(fold_of_row != fold)
        plain = regression.fit(others, with_corrections=False)
        corrected = regression.fit(others, with_corrections=True)
        gains[held_out] = regression.losses(plain, held_out) - regression.losses(corrected, held_out)
        without_fold[fold] = corrected.biases[-1]

    gain_by_user = np.bincount(rows.user, gains)  # since one person's rows are not independent
    if gain_by_user.sum() <= CLEAR_GAIN * np.linalg.norm(gain_by_user):
        return None
    fit = regression.fit(np.arange(len(rows)), with_corrections=True)
    return ItemCorrections(
        tables=item_score_tables(fit.biases[-1], len(fold_of_user)),
        organic_slope=float(fit.weights[0, 0]),
        fold_of_user=fold_of_user,
        without_fold=without_fold,
    )


class _CorrectionRegression:
    """The regression of some impressions' rewards, ready to be fitted and measured on any part of them.

    Its inputs are the organic score, indicators of the sources and a constant. Its last factor is the item.
    """

    def __init__(self, rows: Impressions, organic_scores: Floats, item_count: int) -> None:
        self._rewards = rows.reward
        sources = rows.source[:, None] == SOURCES
        self._inputs = np.column_stack([organic_scores, sources, np.ones(len(rows))]).astype(np.float32)
        placements, placement_of_row = np.unique(rows.placement, return_inverse=True)
        self._factors = [
            Factor(rows.position, POSITIONS, deviation=1.0),
            Factor(placement_of_row, len(placements), deviation=1.0),
            Factor(rows.item, item_count + 1, deviation=FIRST_DEVIATION),
        ]
        free = self.fit(np.arange(len(rows)), with_corrections=True)
        deviation = float(np.sqrt(np.mean(free.biases[-1] ** 2 + free.bias_variances[-1])))
        self._factors[-1] = Factor(rows.item, item_count + 1, DEVIATION_SHARE * deviation, is_deviation_fixed=True)

    def fit(self, rows: Ints, *, with_corrections: bool) -> MultilevelFit:
        """Fit the rows with these numbers, with or without a bias for each item."""
        factors = self._factors if with_corrections else self._factors[:-1]
        width = self._inputs.shape[1]
        prior = WeightPrior(np.zeros(width), shared_deviations=np.ones(width), group_deviations=np.zeros((1, width)))
        return fit_multilevel(
            self._inputs[rows],
            np.zeros(len(rows), int),
            self._rewards[rows],
            prior=prior,
            factors=[factor._replace(labels=factor.labels[rows]) for factor in factors],
        )

    def losses(self, fit: MultilevelFit, rows: Ints) -> Floats:
        """Return a fit's log loss on each of the rows with these numbers."""
        logits = self._inputs[rows] @ fit.weights[0]
        for biases, factor in zip(fit.biases, self._factors, strict=False):  # a plain fit lacks the last
            logits += biases[factor.labels[rows]]
        return log_losses(logits, self._rewards[rows])
