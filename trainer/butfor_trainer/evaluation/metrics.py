"""Measures of how well predicted chances fit rewards of 0 or 1."""

import numpy as np
import polars as pl

from butfor.arrays import Bools, Floats, Ints, sigmoid
from butfor.reports.quality import CalibrationBin, Metrics
from butfor_trainer.fitting.logistic import log_losses

MOST_CALIBRATION_BINS = 5
FEWEST_ROWS_IN_A_BIN = 20


def evaluate(logits: Floats, rewards: Bools, users: Ints) -> Metrics:
    """Compute the log loss, squared error, AUC and NDCG@5 of predictions, from each row's logit, reward and user.

    The two lifts are the shares by which the losses are lower than those of always predicting the mean reward. A figure
    that the rows cannot give is None.
    """
    if not len(rewards):
        return Metrics.of({})
    rate = rewards.mean()
    nll = log_losses(logits, rewards).mean()
    mse = np.square(sigmoid(logits) - rewards).mean()
    figures = {"nll": nll, "mse": mse, "ndcg_at_5": ndcg(logits, rewards, users, k=5)}
    if 0 < rate < 1:
        entropy = -rate * np.log(rate) - (1 - rate) * np.log1p(-rate)
        figures["auc"] = auc(logits, rewards)
        figures["nll_lift"] = 1 - nll / entropy
        figures["mse_lift"] = 1 - mse / (rate * (1 - rate))
    return Metrics.of(figures)


def auc(scores: Floats, rewards: Bools) -> float:
    """Return the area under the ROC curve: the chance that a rewarded row outscores an unrewarded one.

    It is computed as the Mann–Whitney statistic, so ties count half. There must be rows of both kinds.
    """
    rewarded_ranks = pl.Series(scores).rank().to_numpy()[rewards]
    rewarded = int(rewards.sum())
    return float((rewarded_ranks.mean() - (rewarded + 1) / 2) / (len(rewards) - rewarded))


def ndcg(scores: Floats, rewards: Bools, users: Ints, k: int) -> float | None:
    """Return the NDCG@k of each user's rows ranked by score, averaged over the users who have a reward.

    Rows with tied scores share their gains. The result is None if no user has a reward.
    """

    def discounted_gain(gain: str, ranked_by: str) -> pl.Expr:
        rank = pl.col(ranked_by).rank("ordinal", descending=True)
        return (pl.col(gain) / (rank + 1).log(2)).filter(rank <= k).sum()

    rows = pl.DataFrame({"user": users, "score": scores, "reward": rewards.astype(np.float64)})
    rows = rows.with_columns(shared_reward=pl.mean("reward").over("user", "score"))
    ratio = discounted_gain("shared_reward", ranked_by="score") / discounted_gain("reward", ranked_by="reward")
    ratios = rows.group_by("user", maintain_order=True).agg(ratio=ratio)["ratio"].drop_nans()
    return float(ratios.to_numpy().mean()) if len(ratios) else None


def calibration(logits: Floats, rewards: Bools) -> list[CalibrationBin]:
    """Return the predicted and the observed reward rate in up to five equal groups of rows, lowest logits first."""
    bin_count = int(np.clip(len(logits) // FEWEST_ROWS_IN_A_BIN, 1, MOST_CALIBRATION_BINS))
    return [
        CalibrationBin(rows=len(rows), predicted=sigmoid(logits[rows]).mean(), observed=rewards[rows].mean())
        for rows in np.array_split(np.argsort(logits), bin_count)
        if len(rows)
    ]
