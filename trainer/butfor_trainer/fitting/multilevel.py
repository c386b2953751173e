"""A multilevel logistic regression, with weights for each of a few groups and shrunk biases for many labels.

    logit = ⟨x, w[group]⟩ + Σ_factors b[factor][label]

An input's weights have a Gaussian prior: all groups share one draw around the prior mean, and each adds its own. So a
group with few rows follows the others. A factor's biases are Gaussian around 0, with a variance that is estimated from
the data by MacKay's (1992) update. The fit is the posterior's mode, found by Newton steps on one block at a time, and
its curvature gives the uncertainty.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from butfor.arrays import Bools, Floats, Ints, sigmoid
from butfor_trainer.fitting.logistic import log_losses

MOST_SWEEPS = 25
TOLERANCE = 1e-4  # as a share of the loss
PRIOR_LABELS = 3  # the weight of a factor's prior deviation, in labels that have been measured exactly
_SMALLEST_STEP = 1e-3
_ROWS_AT_ONCE = 50_000


class WeightPrior(NamedTuple):
    """What is believed of each input's weights before any row is seen."""

    means: Floats  # [inputs]
    shared_deviations: Floats  # [inputs]
    group_deviations: Floats  # [groups, inputs]


class Factor(NamedTuple):
    """A label for each row, such as its item, by which it gets a bias."""

    labels: Ints
    label_count: int  # labels run from 0 up to this
    deviation: float  # of the biases, until the data says otherwise
    is_deviation_fixed: bool = False  # the data has no say in it


@dataclass(frozen=True)
class MultilevelFit:
    """The fitted weights and biases, with their posterior variances."""

    weights: Floats  # [groups, inputs]
    covariance: Floats  # of the flattened weights
    biases: list[Floats]  # by label, for each factor
    bias_variances: list[Floats]

    def variance_of(self, slopes: Floats, inputs: Floats, groups: Ints, labels: Sequence[Ints]) -> float:
        """Return the posterior variance of a figure that moves by `slopes` with the logits of some rows."""
        gradient = np.stack([slopes[groups == group] @ inputs[groups == group] for group in range(len(self.weights))])
        variance = gradient.ravel() @ self.covariance @ gradient.ravel()
        for factor_labels, variances in zip(labels, self.bias_variances, strict=True):
            variance += np.bincount(factor_labels, slopes, len(variances)) ** 2 @ variances
        return float(variance)


def fit_multilevel(
    inputs: Floats, groups: Ints, outcomes: Bools, *, prior: WeightPrior, factors: Sequence[Factor]
) -> MultilevelFit:
    """Fit the regression to `inputs` [rows, inputs], whose last column must be the constant 1.

    The prior is stated for centred inputs, so the constant's is that of an average row's logit less the overall
    log-odds. The weights that come back are for the inputs as they are.
    """
    group_count = len(prior.group_deviations)
    centre = np.append(inputs[:, :-1].sum(axis=0, dtype=np.float64) / max(len(inputs), 1), 0).astype(np.float32)
    rows_of_groups = [np.flatnonzero(groups == group) for group in range(group_count)]
    blocks = [inputs[rows] - centre for rows in rows_of_groups]
    means = np.tile(prior.means, (group_count, 1))
    means[:, -1] += np.log((outcomes.sum() + 0.5) / ((~outcomes).sum() + 0.5))
    precision = np.linalg.inv(
        np.kron(np.ones((group_count, group_count)), np.diag(prior.shared_deviations**2))
        + np.diag(prior.group_deviations.ravel() ** 2)
    )

    def logits_by(weights: Floats) -> Floats:
        logits = np.zeros(len(inputs))
        for rows, block, group_weights in zip(rows_of_groups, blocks, weights, strict=True):
            logits[rows] = block @ group_weights.astype(np.float32)
        return logits

    def loss_at(logits: Floats, weights: Floats) -> float:
        shift = (weights - means).ravel()
        return float(log_losses(logits, outcomes).sum() + shift @ precision @ shift / 2)

    weights = np.zeros(means.shape)
    weights[:, -1] = means[:, -1]
    logits = logits_by(weights)
    biases = [_Biases(factor) for factor in factors]
    for sweep in range(MOST_SWEEPS):
        loss = loss_at(logits, weights)
        gradient, curvature = _derivatives(blocks, rows_of_groups, sigmoid(logits), outcomes=outcomes)
        covariance = np.linalg.inv(curvature + precision)
        step = (covariance @ (gradient + precision @ (weights - means).ravel())).reshape(weights.shape)
        change = logits_by(step)
        size = 1.0
        while (new_loss := loss_at(logits - size * change, weights - size * step)) > loss and size > _SMALLEST_STEP:
            size /= 2
        weights -= size * step
        logits -= size * change
        if sweep >= 2:  # until then, the biases would take up what the weights have yet to explain
            for factor_biases in biases:
                logits += factor_biases.improve(sigmoid(logits), outcomes)
        if sweep >= 6 and loss - new_loss < TOLERANCE * loss:
            break

    uncentring = np.eye(len(centre))
    uncentring[-1] -= centre
    for_all_groups = np.kron(np.eye(group_count), uncentring)
    return MultilevelFit(
        weights=weights @ uncentring.T,
        covariance=for_all_groups @ covariance @ for_all_groups.T,
        biases=[factor_biases.values for factor_biases in biases],
        bias_variances=[factor_biases.variances for factor_biases in biases],
    )


def _derivatives(
    blocks: Sequence[Floats], rows_of_groups: Sequence[Ints], chances: Floats, *, outcomes: Bools
) -> tuple[Floats, Floats]:
    """Return the gradient and the Hessian of the rows' summed log loss, in the flattened weights of all the groups."""
    width = blocks[0].shape[1]
    gradient = np.zeros(len(blocks) * width)
    curvature = np.zeros((len(gradient), len(gradient)))
    for group, (block, rows) in enumerate(zip(blocks, rows_of_groups, strict=True)):
        own = slice(group * width, (group + 1) * width)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = block[start : start + _ROWS_AT_ONCE].astype(np.float64)
            part_rows = rows[start : start + _ROWS_AT_ONCE]
            p = chances[part_rows]
            gradient[own] += (p - outcomes[part_rows]) @ part
            curvature[own, own] += (part.T * (p * (1 - p))) @ part
    return gradient, curvature


class _Biases:
    """One factor's biases while they are being fitted, with the variance of their prior."""

    def __init__(self, factor: Factor) -> None:
        self._factor = factor
        self._prior_variance = factor.deviation**2
        self.values = np.zeros(factor.label_count)
        self.variances = np.full(factor.label_count, self._prior_variance)

    def improve(self, chances: Floats, outcomes: Bools) -> Floats:
        """Fit the biases better to the rows' outcomes by one Newton step, and return each row's change in logit.

        `chances` are the rows' current predictions. No bias moves by more than 1, and their prior is updated too.
        """
        labels, count, deviation, is_fixed = self._factor
        self.variances = 1 / (np.bincount(labels, chances * (1 - chances), count) + 1 / self._prior_variance)
        gradient = np.bincount(labels, chances - outcomes, count) + self.values / self._prior_variance
        step = np.clip(-gradient * self.variances, -1, 1)
        self.values += step
        if not is_fixed:
            measured = (1 - self.variances / self._prior_variance).sum()
            squares = self.values @ self.values + PRIOR_LABELS * deviation**2
            self._prior_variance = squares / (measured + PRIOR_LABELS)
        change: Floats = step[labels]
        return change
