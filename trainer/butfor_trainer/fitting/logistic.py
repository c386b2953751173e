"""Small ridge-logistic regressions with an offset."""

import numpy as np

from butfor.arrays import Bools, Floats, Ints, sigmoid


def log_losses(logits: Floats, rewards: Bools) -> Floats:
    """Each row's cross-entropy."""
    return np.logaddexp(0, np.where(rewards, -logits, logits))


def regress(inputs: Floats, rewards: Bools, offsets: Floats, ridge: Floats) -> tuple[Floats, Floats]:
    """Minimises Σ log loss + ½ Σ ridge·w² by damped Newton steps.

    Returns the weights and an estimate of each row's leave-one-out loss, from one Newton step away
    from the fit (Rad and Maleki, 2020).
    """

    def objective(weights: Floats) -> float:
        return float(log_losses(offsets + inputs @ weights, rewards).sum() + ridge @ weights**2 / 2)

    weights = np.zeros(inputs.shape[1])
    for _ in range(50):
        chances = sigmoid(offsets + inputs @ weights)
        spread = chances * (1 - chances)
        inverse = np.linalg.inv((inputs.T * spread) @ inputs + np.diag(ridge))
        step = inverse @ (inputs.T @ (chances - rewards) + ridge * weights)
        if np.abs(step).max() < 1e-6:
            break
        current = objective(weights)
        while objective(weights - step) > current and np.abs(step).max() > 1e-9:
            step /= 2
        weights -= step
    leverage = np.vecdot(inputs @ inverse, inputs)
    left_out = offsets + inputs @ weights + (chances - rewards) * leverage / (1 - leverage * spread)
    return weights, log_losses(left_out, rewards)


def intercepts(logits: Floats, rewards: Bools, groups: Ints) -> Floats:
    """For each group, the shift that makes its mean prediction its reward rate. Half a row of
    each outcome is added, so that a group with one outcome gets a finite shift."""
    sizes = np.bincount(groups, minlength=1)
    targets = (np.bincount(groups, rewards, 1) + 0.5) / (sizes + 1) * sizes
    shifts = np.zeros(len(sizes))
    for _ in range(30):
        chances = sigmoid(logits + shifts[groups])
        excess = np.bincount(groups, chances, 1) - targets
        step = np.clip(excess / (np.bincount(groups, chances * (1 - chances), 1) + 1e-9), -1, 1)
        shifts -= step
        if np.abs(step).max() < 1e-4:
            break
    return shifts


def intercept(logits: Floats, rewards: Bools) -> float:
    """As `intercepts`, for one group."""
    return float(intercepts(logits, rewards, np.zeros(len(logits), np.int64))[0])
