"""Small logistic regressions, which weigh a few signals or set the level of scores.

They take Newton steps of their own, since the leave-one-out estimate needs the Hessian anyway. Given that Hessian or
not, `scipy.optimize.minimize` took 2.9 to 3.8 times the CPU time for the head's regressions on Coat, though that is
only 1% of the whole training (`python -m benchmarks.libraries_training logistic`).
"""

import numpy as np

from butfor.arrays import Bools, Floats, Ints, sigmoid

MAX_NEWTON_STEPS = 50
WEIGHT_TOLERANCE = 1e-6
MIN_DAMPED_STEP = 1e-9
MAX_INTERCEPT_STEPS = 30
INTERCEPT_TOLERANCE = 1e-4


def log_losses(logits: Floats, rewards: Bools) -> Floats:
    """Return each row's cross-entropy, in nats, between its reward and the chance that its logit predicts."""
    return np.logaddexp(0, np.where(rewards, -logits, logits))


def fit_logistic(inputs: Floats, rewards: Bools, *, offsets: Floats, ridge: Floats) -> tuple[Floats, Floats]:
    """Fit a ridge-logistic regression, and return its weights and an estimate of each row's leave-one-out log loss.

    With `inputs` X [rows, columns], `offsets` o [rows] and `ridge` λ [columns], the weights w [columns] minimise

        Σ_rows log_loss(o + Xw, reward)  +  ½ Σ_columns λ·w²

    by damped Newton steps. There is no intercept, unless X has a column of ones. Leaving a row out is approximated by
    one Newton step away from the fit (Rad and Maleki, 2020), which reuses the last inverse Hessian.
    """

    def objective(weights: Floats) -> float:
        return float(log_losses(offsets + inputs @ weights, rewards).sum() + ridge @ weights**2 / 2)

    weights = np.zeros(inputs.shape[1])
    for _ in range(MAX_NEWTON_STEPS):
        chances = sigmoid(offsets + inputs @ weights)
        variances = chances * (1 - chances)
        gradient = inputs.T @ (chances - rewards) + ridge * weights
        inverse_hessian = np.linalg.inv((inputs.T * variances) @ inputs + np.diag(ridge))
        step = inverse_hessian @ gradient
        if np.abs(step).max() < WEIGHT_TOLERANCE:
            break
        current = objective(weights)
        while objective(weights - step) > current and np.abs(step).max() > MIN_DAMPED_STEP:
            step /= 2
        weights -= step

    leverage = np.vecdot(inputs @ inverse_hessian, inputs)
    left_out_logits = offsets + inputs @ weights + (chances - rewards) * leverage / (1 - leverage * variances)
    return weights, log_losses(left_out_logits, rewards)


def fit_intercepts(logits: Floats, rewards: Bools, groups: Ints) -> Floats:
    """Return, for each group of rows, the shift of its logits that makes its mean predicted chance its reward rate.

    `groups` has each row's group number, which indexes the result. Half a row of each outcome is added to a group's
    rate, so that a group with only one outcome gets a finite shift.
    """
    sizes = np.bincount(groups, minlength=1)
    wanted_rewards = (np.bincount(groups, rewards, minlength=1) + 0.5) / (sizes + 1) * sizes
    shifts = np.zeros(len(sizes))
    for _ in range(MAX_INTERCEPT_STEPS):  # Newton steps of at most 1, for all groups at once
        chances = sigmoid(logits + shifts[groups])
        excess = np.bincount(groups, chances, minlength=1) - wanted_rewards
        curvature = np.bincount(groups, chances * (1 - chances), minlength=1)
        step = np.clip(excess / (curvature + 1e-9), -1, 1)
        shifts -= step
        if np.abs(step).max() < INTERCEPT_TOLERANCE:
            break
    return shifts


def fit_intercept(logits: Floats, rewards: Bools) -> float:
    """Return the one shift of all the logits that makes their mean predicted chance the reward rate."""
    one_group = np.zeros(len(logits), np.int64)
    return float(fit_intercepts(logits, rewards, one_group)[0])
