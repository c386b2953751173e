"""Whether a new version may replace the active one, judged on rows that neither was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from butfor.arrays import Bools, Floats
from butfor.reports.quality import Verdict
from butfor.statistics.clustered import clustered_mean
from butfor_trainer.data.dataset import Impressions
from butfor_trainer.fitting.logistic import intercepts, log_losses

FEWEST_REWARDS = 10
FEWEST_USERS = 10
WORSE_FROM = 2.0  # standard errors
# A schedule tries every hour, so a model with no skill must pass far less than one time in forty.
SKILL_FROM = 3.5


@dataclass(frozen=True)
class Rival:
    """What a new version must be no worse than."""

    name: str
    logits: Floats  # for each held-out row
    unseen: Bools  # the rows whose pairs it was not fitted on; it would win on the others by memory
    proven: bool = True  # it has passed the gate itself, so nothing passes without being compared with it


def verdict(rows: Impressions, logits: Floats, ranking: Floats, rivals: Sequence[Rival]) -> Verdict:
    """On the held-out rows. `ranking` is each logit less its user's mean over all items: the part that orders a list.

    Passing takes more than not being worse. If the log's rewards have become noise, a model that
    has learned nothing fits the gate's rows best of all.
    """
    if _too_few(rows):
        return Verdict(outcome="undecided", reason=f"too little evidence in {_described(rows)}")

    compared = {rival.name: rival for rival in rivals if not _too_few(rows[rival.unseen])}
    for name, rival in compared.items():
        fair, (excess, error) = rows[rival.unseen], _excess(rows, logits, rival)
        if excess > WORSE_FROM * error + 1e-6:
            by = f"log loss higher by {excess:.4f} ± {WORSE_FROM * error:.4f}"
            return Verdict(outcome="worse", reason=f"clearly worse than {name} on {_described(fair)}: {by}")

    agreement = (ranking - ranking.mean()) * (rows.reward - rows.reward.mean())
    skill, error = clustered_mean(agreement, rows.user)
    if skill <= SKILL_FROM * error:
        return Verdict(outcome="undecided", reason=f"too little evidence that it beats chance in {_described(rows)}")
    skipped = [rival for rival in rivals if rival.name not in compared]
    reason = f"beats chance, and is no worse than {' or '.join(compared)}, on {_described(rows)}"
    reason += "".join(f"; too few are new to {rival.name} to compare with it" for rival in skipped)
    return Verdict(outcome="undecided" if any(rival.proven for rival in skipped) else "passed", reason=reason)


def with_lists(on_rows: Verdict, on_lists: Verdict | None, *, clearly_better: bool) -> Verdict:
    """One verdict from both. Explored impressions are the judge: a version that is `clearly_better` on them may well
    be worse at guessing what people do anyway."""
    if on_lists is None or on_rows.outcome == "worse" or (on_rows.outcome == "passed" and clearly_better):
        return on_rows
    if on_rows.outcome == on_lists.outcome:
        return Verdict(outcome="passed", reason=f"{on_rows.reason}; {on_lists.reason}")
    return on_lists


def is_clearly_better(rows: Impressions, logits: Floats, rival: Rival) -> bool:
    """On the held-out rows that the rival has not seen."""
    excess, error = _excess(rows, logits, rival) if not _too_few(rows[rival.unseen]) else (0, 0)
    return excess < -WORSE_FROM * error


def _excess(rows: Impressions, logits: Floats, rival: Rival) -> tuple[float, float]:
    """Of the log loss over the rival's, with its standard error."""
    fair = rows[rival.unseen]
    return clustered_mean(_losses(logits[rival.unseen], fair) - _losses(rival.logits[rival.unseen], fair), fair.user)


def _too_few(rows: Impressions) -> bool:
    rewarded = int(rows.reward.sum())
    return min(rewarded, len(rows) - rewarded) < FEWEST_REWARDS or len(np.unique(rows.user)) < FEWEST_USERS


def _described(rows: Impressions) -> str:
    return f"{len(rows):,} held-out rows, {rows.reward.sum():,} of them rewarded"


def _losses(logits: Floats, rows: Impressions) -> Floats:
    """At each model's best level, which changes no list and differs by source."""
    levels = intercepts(logits, rows.reward, rows.source)
    return log_losses(logits + levels[rows.source], rows.reward)
