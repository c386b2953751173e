"""How well predicted chances fit 0/1 rewards. A figure that the rows cannot give is None."""

import numpy as np
import polars as pl

from butfor.arrays import Bools, Floats, Ints, sigmoid
from butfor.reports.quality import CalibrationBin, Metrics
from butfor_trainer.fitting.logistic import log_losses


def evaluate(logits: Floats, rewards: Bools, users: Ints) -> Metrics:
    """Of one logit for each row."""
    if not len(rewards):
        return Metrics.of({})
    rate = rewards.mean()
    nll, mse = log_losses(logits, rewards).mean(), np.square(sigmoid(logits) - rewards).mean()
    figures = {"nll": nll, "mse": mse, "ndcg_at_5": ndcg(logits, rewards, users, 5)}
    if 0 < rate < 1:
        entropy = -rate * np.log(rate) - (1 - rate) * np.log1p(-rate)
        figures |= {
            "auc": auc(logits, rewards),
            "nll_lift": 1 - nll / entropy,
            "mse_lift": 1 - mse / (rate * (1 - rate)),
        }
    return Metrics.of(figures)


def auc(scores: Floats, rewards: Bools) -> float:
    """The area under the ROC curve, as the Mann–Whitney statistic."""
    ranks, rewarded = pl.Series(scores).rank().to_numpy()[rewards], int(rewards.sum())
    return float((ranks.mean() - (rewarded + 1) / 2) / (len(rewards) - rewarded))


def ndcg(scores: Floats, rewards: Bools, users: Ints, k: int) -> float | None:
    """NDCG@k of each user's rows, averaged over the users who have a reward. Tied rows share their gains."""

    def discounted(gain: pl.Expr, by: str) -> pl.Expr:
        rank = pl.col(by).rank("ordinal", descending=True)
        return (gain / (rank + 1).log(2)).filter(rank <= k).sum()

    rows = pl.DataFrame({"user": users, "score": scores, "reward": rewards.astype(np.float64)})
    rows = rows.with_columns(shared=pl.mean("reward").over("user", "score"))
    ratio = discounted(pl.col("shared"), "score") / discounted(pl.col("reward"), "reward")
    ratios = rows.group_by("user", maintain_order=True).agg(ratio=ratio)["ratio"].drop_nans()
    return float(ratios.to_numpy().mean()) if len(ratios) else None


def calibration(logits: Floats, rewards: Bools) -> list[CalibrationBin]:
    """Predicted against observed rates, in up to five equal groups from the lowest scores up."""
    groups = np.array_split(np.argsort(logits), int(np.clip(len(logits) // 20, 1, 5)))
    return [
        CalibrationBin(rows=len(g), predicted=sigmoid(logits[g]).mean(), observed=rewards[g].mean())
        for g in groups
        if len(g)
    ]
