"""The gate, which decides whether a new version may replace the active one, on rows that neither was fitted on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from butfor.arrays import Bools, Floats
from butfor.reports.caused import Estimate
from butfor.reports.quality import Verdict
from butfor.statistics.clustered import clustered_mean
from butfor_trainer.data.dataset import Impressions
from butfor_trainer.fitting.logistic import fit_intercepts, log_losses

# The least evidence on which the gate decides anything.
FEWEST_REWARDS = 10  # and as many rows with no reward
FEWEST_USERS = 10

WORSE_FROM = 2.0  # standard errors by which one model must differ from another to be clearly worse, or better
# Standard errors by which a model must beat chance. A schedule tries every hour, so a model with no skill must pass far
# less often than one time in forty.
SKILL_FROM = 3.5
_LOSS_TOLERANCE = 1e-6  # so that rounding never makes a model worse than an equal one


@dataclass(frozen=True)
class ReferenceModel:
    """A model that a new version must be no worse than, such as the active version, with its held-out predictions."""

    name: str
    logits: Floats  # for each held-out row
    unseen: Bools  # the rows whose pairs it was not fitted on; it would win on the others by memory
    proven: bool = True  # it has passed the gate itself, so nothing passes without being compared with it


def verdict(rows: Impressions, logits: Floats, ranking: Floats, rivals: Sequence[ReferenceModel]) -> Verdict:
    """Judge a new version by its logits on the held-out rows, as `passed`, `worse` or `undecided`.

    It is `worse` if its log loss is clearly above any rival's. It is `undecided` if the rows are too few, or too few of
    them are new to a `proven` rival, or it does not clearly beat chance. Chance must be beaten because, if the log's
    rewards have become noise, a model that has learned nothing fits the held-out rows best of all. That test uses
    `ranking`, which is each logit less its user's mean over all items, and so the part of it that orders a list.
    """
    if _too_little_evidence(rows):
        return Verdict(outcome="undecided", reason=f"too little evidence in {_describe(rows)}")

    compared = {rival.name: rival for rival in rivals if not _too_little_evidence(rows[rival.unseen])}
    for rival in compared.values():
        excess, error = _excess_loss(rows, logits, rival)
        if excess > WORSE_FROM * error + _LOSS_TOLERANCE:
            figures = f"log loss higher by {excess:.4f} ± {WORSE_FROM * error:.4f}"
            reason = f"clearly worse than {rival.name} on {_describe(rows[rival.unseen])}: {figures}"
            return Verdict(outcome="worse", reason=reason)

    covariances = (ranking - ranking.mean()) * (rows.reward - rows.reward.mean())
    skill, error = clustered_mean(covariances, rows.user)
    if skill <= SKILL_FROM * error:
        return Verdict(outcome="undecided", reason=f"too little evidence that it beats chance in {_describe(rows)}")

    skipped = [rival for rival in rivals if rival.name not in compared]
    reason = f"beats chance, and is no worse than {' or '.join(compared)}, on {_describe(rows)}"
    reason += "".join(f"; too few are new to {rival.name} to compare with it" for rival in skipped)
    return Verdict(outcome="undecided" if any(rival.proven for rival in skipped) else "passed", reason=reason)


def with_lists(on_rows: Verdict, on_lists: Verdict | None, *, clearly_better: bool) -> Verdict:
    """Combine the verdict on held-out impressions with the one on whole lists, if there is one, into the final verdict.

    The verdict on impressions stands if it is `worse`, or if the version passed there and is `clearly_better` than the
    active one. Explored impressions are the better judge, and such a version may well be worse at guessing what people
    do anyway. Otherwise the lists decide.
    """
    if on_lists is None or on_rows.outcome == "worse" or (on_rows.outcome == "passed" and clearly_better):
        return on_rows
    if on_rows.outcome == on_lists.outcome:  # both passed, as a verdict on lists is never undecided
        return Verdict(outcome="passed", reason=f"{on_rows.reason}; {on_lists.reason}")
    return on_lists


def with_caused_gain(
    on_guesses: Verdict, on_rows: Verdict, gain: Estimate | None, *, rival: str, ranks_by_cause: bool
) -> Verdict:
    """Return the final verdict, given what the new version's lists add beyond the rival's where either ranks by cause.

    A version that `ranks_by_cause` for most of the traffic is not held back for guessing people's next events less
    well, which is not what its lists are for. It passes with a clear gain, and with no clear loss unless it is worse on
    its explored impressions, `on_rows`. For any other version a clear gain cannot undo a `worse` in `on_guesses`.
    """
    if gain is None:
        return on_guesses
    figures = f"{gain.estimate:+z.4f} a list ({gain.low:+z.4f} to {gain.high:+z.4f})"
    if gain.low > 0 and (ranks_by_cause or on_guesses.outcome != "worse"):
        return Verdict(outcome="passed", reason=f"its lists should cause more than those of {rival}: {figures}")
    if gain.high < 0:
        return Verdict(outcome="worse", reason=f"its lists should cause clearly less than those of {rival}: {figures}")
    if ranks_by_cause and on_rows.outcome != "worse":
        return Verdict(outcome="passed", reason=f"its lists should cause no less than those of {rival}: {figures}")
    return on_guesses


def is_clearly_better(rows: Impressions, logits: Floats, rival: ReferenceModel) -> bool:
    """Return whether the logits have a clearly lower log loss than the rival's, on rows that are new to the rival."""
    if _too_little_evidence(rows[rival.unseen]):
        return False
    excess, error = _excess_loss(rows, logits, rival)
    return excess < -WORSE_FROM * error


def _excess_loss(rows: Impressions, logits: Floats, rival: ReferenceModel) -> tuple[float, float]:
    """Return the mean log loss less the rival's, on the rows that the rival has not seen, and its standard error."""
    unseen = rows[rival.unseen]
    differences = _losses(logits[rival.unseen], unseen) - _losses(rival.logits[rival.unseen], unseen)
    return clustered_mean(differences, unseen.user)


def _losses(logits: Floats, rows: Impressions) -> Floats:
    """Return each row's log loss after fitting the best intercept for each source, since the level changes no list."""
    levels = fit_intercepts(logits, rows.reward, rows.source)
    return log_losses(logits + levels[rows.source], rows.reward)


def _too_little_evidence(rows: Impressions) -> bool:
    """Return whether the rows have too few rewards, too few without one, or too few users to judge by."""
    rewarded = int(rows.reward.sum())
    return min(rewarded, len(rows) - rewarded) < FEWEST_REWARDS or len(np.unique(rows.user)) < FEWEST_USERS


def _describe(rows: Impressions) -> str:
    return f"{len(rows):,} held-out rows, {rows.reward.sum():,} of them rewarded"
