"""How well predicted chances fit 0/1 rewards. A figure that the rows cannot give is None."""

import numpy as np
import polars as pl

from butfor.arrays import Bools, Floats, Ints, sigmoid
from butfor_trainer.fitting.logistic import log_losses

NAMES = ("auc", "nll", "mse", "nll_lift", "mse_lift", "ndcg_at_5")


def evaluate(logits: Floats, rewards: Bools, users: Ints) -> dict[str, float | None]:
    """A lift is the share of the loss saved against always predicting these rows' own rate."""
    metrics: dict[str, float | None] = dict.fromkeys(NAMES)
    if not len(rewards):
        return metrics
    rate = rewards.mean()
    nll, mse = log_losses(logits, rewards).mean(), np.square(sigmoid(logits) - rewards).mean()
    metrics |= {"nll": float(nll), "mse": float(mse), "ndcg_at_5": ndcg(logits, rewards, users, 5)}
    if 0 < rate < 1:
        entropy = -rate * np.log(rate) - (1 - rate) * np.log1p(-rate)
        metrics["auc"] = auc(logits, rewards)
        metrics["nll_lift"] = float(1 - nll / entropy)
        metrics["mse_lift"] = float(1 - mse / (rate * (1 - rate)))
    return metrics


def auc(scores: Floats, rewards: Bools) -> float:
    """The Mann–Whitney statistic."""
    ranks, rewarded = pl.Series(scores).rank().to_numpy()[rewards], int(rewards.sum())
    return float((ranks.mean() - (rewarded + 1) / 2) / (len(rewards) - rewarded))


def ndcg(scores: Floats, rewards: Bools, users: Ints, k: int) -> float | None:
    """The mean over users who have a reward. Tied rows share their gains."""

    def discounted(gain: pl.Expr, by: str) -> pl.Expr:
        rank = pl.col(by).rank("ordinal", descending=True)
        return (gain / (rank + 1).log(2)).filter(rank <= k).sum()

    rows = pl.DataFrame({"user": users, "score": scores, "reward": rewards.astype(np.float64)})
    rows = rows.with_columns(shared=pl.mean("reward").over("user", "score"))
    ratio = discounted(pl.col("shared"), "score") / discounted(pl.col("reward"), "reward")
    ratios = rows.group_by("user", maintain_order=True).agg(ratio=ratio)["ratio"].drop_nans()
    return float(ratios.to_numpy().mean()) if len(ratios) else None


def calibration(logits: Floats, rewards: Bools) -> list[dict[str, float]]:
    """Predicted against observed rates, in up to five equal groups from the lowest scores up."""
    groups = np.array_split(np.argsort(logits), int(np.clip(len(logits) // 20, 1, 5)))
    return [
        {"rows": len(g), "predicted": float(sigmoid(logits[g]).mean()), "observed": float(rewards[g].mean())}
        for g in groups
        if len(g)
    ]
