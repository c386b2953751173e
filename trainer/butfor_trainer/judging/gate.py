"""Whether a new version may replace the active one, judged on rows that neither was fitted on."""

from collections.abc import Mapping

import numpy as np

from butfor.arrays import Floats
from butfor.model.manifest import Verdict
from butfor.statistics.clustered import clustered_mean
from butfor_trainer.data.log import Impressions
from butfor_trainer.fitting.logistic import intercepts, log_losses

FEWEST_REWARDS = 10
FEWEST_USERS = 10
WORSE_FROM = 2.0  # standard errors
# A schedule tries every hour, so a model with no skill must pass far less than one time in forty.
SKILL_FROM = 3.5


def judge(rows: Impressions, logits: Floats, ranking: Floats, rivals: Mapping[str, Floats]) -> Verdict:
    """`ranking` is each logit less its user's mean over all items: the part that orders a list.

    Passing takes more than not being worse. If the log's rewards have become noise, a model that
    has learned nothing fits the gate's rows best of all.
    """
    rewarded, users = int(rows.reward.sum()), len(np.unique(rows.user))
    evidence = f"{len(rows):,} held-out rows, {rewarded:,} of them rewarded"
    if min(rewarded, len(rows) - rewarded) < FEWEST_REWARDS or users < FEWEST_USERS:
        return Verdict(outcome="undecided", reason=f"too little evidence in {evidence}")
    losses = _losses(logits, rows)
    for name, rival in rivals.items():
        excess, error = clustered_mean(losses - _losses(rival, rows), rows.user)
        if excess > WORSE_FROM * error + 1e-6:
            by = f"log loss higher by {excess:.4f} ± {WORSE_FROM * error:.4f}"
            return Verdict(outcome="worse", reason=f"clearly worse than {name} on {evidence}: {by}")
    agreement = (ranking - ranking.mean()) * (rows.reward - rows.reward.mean())
    skill, error = clustered_mean(agreement, rows.user)
    if skill <= SKILL_FROM * error:
        reason = f"too little evidence that it beats chance in {evidence}"
        return Verdict(outcome="undecided", reason=reason)
    reason = f"beats chance, and is no worse than {' or '.join(rivals)}, on {evidence}"
    return Verdict(outcome="passed", reason=reason)


def _losses(logits: Floats, rows: Impressions) -> Floats:
    """At each model's best level, which changes no list and differs by source."""
    levels = intercepts(logits, rows.reward, rows.source)
    return log_losses(logits + levels[rows.source], rows.reward)
