"""Measuring, from trials, how many other sales each sale through a list replaces.

For one request and one kind, let y be the person's purchases of that kind which did not come through the list. Let x_r
be the take of the list's items of that kind in role r, and X_r that of the whole list. Then

    y = baseline − Σ_r in_kind_r · x_r − share · Σ_r elsewhere_r · (X_r − x_r) + noise

where `share` is this kind's part of the baseline of all the other kinds. The kinds that none of the possible lists has
count as one more.

What a ranker lists goes with what the person was about to buy, so x is no experiment. But x less its expectation over
the lists that could have been drawn is pure chance, and only that part is used. Sales are few, so the regression is
Bayesian: each figure starts from a prior, and leaves it as trials come in.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl

from butfor.arrays import Floats, Ints
from butfor.caused.model import ROLES
from butfor.ids import UNKNOWN
from butfor_trainer.caused.lists import NO_VARIANT, ServedLists
from butfor_trainer.caused.responses import ListResponses

# For each of ROLES, the sales that are replaced in the item's kind, and then those that are replaced elsewhere.
# An add-on is as likely to have been forgotten as not, and most sales of alternatives replace one.
PRIOR_MEANS = np.array([1.0, 0.85, 0.65, 0.5, 0.0, 0.0, 0.0, 0.0])
PRIOR_DEVIATIONS = np.array([0.1, 0.2, 0.3, 0.2, 0.02, 0.05, 0.12, 0.12])
BASELINE_BINS = 20
PRIOR_SALES = 5  # in each bin, at the overall rate, so that a bin with no sale does not count as free of noise


@dataclass(frozen=True)
class DisplacementFit:
    """What trials say of displacement: the terms of the regression's normal equations, in the order of PRIOR_MEANS."""

    information: Floats  # the precision that the trials add to the prior's
    evidence: Floats  # `information` times what the trials alone would estimate

    @property
    def means(self) -> Floats:
        """The posterior mean of each figure."""
        means: Floats = self.covariance() @ (PRIOR_MEANS / PRIOR_DEVIATIONS**2 + self.evidence)
        return means

    def covariance(self, growth: float = 1.0) -> Floats:
        """Return the posterior covariance of the figures, as it would be with `growth` times as many trials."""
        return np.linalg.inv(np.diag(PRIOR_DEVIATIONS**-2) + growth * self.information)


def fit_displacement(
    served: ServedLists, responses: ListResponses, *, kind_of: Ints, takes: Floats, demand: Floats
) -> DisplacementFit:
    """Regress other sales on the random part of take, at the requests that had trials and got no uniform draw.

    `takes` is [places, ROLES], the take of each of the served places by role. `demand` has, for each place, any figure
    that rises with the chance that its kind sells with no list, which only serves to lessen the noise. `kind_of`
    is by item.
    """
    lists = served.lists.filter(pl.col("shown") != NO_VARIANT).select("list", "user", "placement")
    if lists.is_empty():
        return DisplacementFit(np.zeros((len(PRIOR_MEANS), len(PRIOR_MEANS))), np.zeros(len(PRIOR_MEANS)))
    units = _units(served, responses, lists, kind_of=kind_of, takes=takes, demand=demand)

    in_kind = units.select(ROLES).to_numpy()
    baseline = units["baseline"].to_numpy()
    others_baseline = units.select(pl.sum("baseline").over("list")).to_series().to_numpy() - baseline
    # What one kind's take displaces elsewhere is spread over the other kinds by their baselines.
    spread = pl.DataFrame(in_kind / np.maximum(others_baseline, 1e-9)[:, None], schema=list(ROLES), orient="row")
    from_others = spread.with_columns(units["list"]).select(pl.col(ROLES).sum().over("list") - pl.col(ROLES))
    inputs = -np.hstack([in_kind, baseline[:, None] * from_others.to_numpy()])

    residuals = units["sales"].to_numpy() - baseline
    weighted = inputs / baseline[:, None]
    information = weighted.T @ inputs
    # Sales come in clumps, by order and by person. So evidence counts for less as far as it varies more between people.
    scores = pl.DataFrame(weighted * residuals[:, None], orient="row").group_by(units["user"]).sum().drop("user")
    excess_noise = np.maximum((scores.to_numpy() ** 2).sum(axis=0) - information.diagonal(), 0)
    trust = information @ np.linalg.inv(information + np.diag(excess_noise + 1e-9))
    return DisplacementFit(trust @ information, trust @ weighted.T @ residuals)


def _units(
    served: ServedLists, responses: ListResponses, lists: pl.DataFrame, *, kind_of: Ints, takes: Floats, demand: Floats
) -> pl.DataFrame:
    """Return a row for each request and each kind in its possible lists, and one with UNKNOWN for the other kinds.

    A row has the random part of the take in each of ROLES, the `sales` that did not come through the list, and their
    `baseline`, which is their mean in rows of about the same demand.
    """
    places = served.places.with_columns(
        *(pl.Series(role, column) for role, column in zip(ROLES, takes.T, strict=True)),
        kind=kind_of[served.places["item"].to_numpy()],
        demand=demand,
        taken=responses.taken,
    ).join(lists, on="list", how="semi")
    surprise = pl.col("is_shown").cast(pl.Float64) - pl.col("chance")
    listed = places.group_by("list", "kind").agg((pl.col(ROLES) * surprise).sum(), pl.max("demand"), pl.sum("taken"))
    rest = lists.select("list", kind=pl.lit(UNKNOWN))
    units = pl.concat([listed, rest], how="diagonal_relaxed").fill_null(0).sort("list", "kind")

    sales = responses.sales.with_columns(kind=kind_of[responses.sales["item"].to_numpy()])
    sales = sales.join(listed.select("list", "kind", is_listed=True), on=["list", "kind"], how="left")
    counts = sales.group_by("list", kind=pl.when("is_listed").then("kind").otherwise(UNKNOWN)).len("bought")
    units = units.join(
        counts.cast({"kind": units["kind"].dtype}), on=["list", "kind"], how="left", maintain_order="left"
    )
    units = units.join(lists, on="list", maintain_order="left").with_columns(
        sales=pl.col("bought").fill_null(0).cast(pl.Float64) - pl.col("taken"),
        bin=pl.when(pl.col("kind") != UNKNOWN).then(pl.col("demand").rank("min") * BASELINE_BINS // (pl.len() + 1)),
    )
    overall = (pl.sum("sales") + 1) / pl.len()
    in_bin = (pl.sum("sales").over("placement", "bin") + PRIOR_SALES) / (
        pl.len().over("placement", "bin") + PRIOR_SALES / overall
    )
    return units.with_columns(baseline=in_bin)
