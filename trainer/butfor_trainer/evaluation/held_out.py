"""The rows that a new version is measured on, and which of them the active version has seen."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from butfor.arrays import Bools
from butfor.model.manifest import Manifest
from butfor_trainer.data.dataset import Arrivals, Dataset, Impressions, Pairs
from butfor_trainer.data.folds import gate_rows, is_gate_pair
from butfor_trainer.data.reading import rows_of


@dataclass(frozen=True)
class HeldOut:
    """Rows whose pairs are kept out of all fitting. Every rank has all of them."""

    rows: Impressions  # the gate's own, or else the validation file's
    shown: Impressions  # these two are for the uplift table
    unshown: Impressions
    validation: str | None  # a digest of the validation file's pairs, if there is one

    @classmethod
    def of(cls, dataset: Dataset, validation: pl.DataFrame | None) -> Self:
        """A validation file takes the place of the gate's rows."""
        for_uplift = gate_rows(dataset, dataset.goal_shown), gate_rows(dataset, dataset.goal_unshown)
        if validation is None:
            return cls(gate_rows(dataset, dataset.impressions), *for_uplift, None)
        meant = dataset.catalogue.meant_by(validation["item_id"].to_list())
        validation = validation.with_columns(item_id=pl.Series(meant, dtype=pl.String))
        pairs = validation.select("user_id", "item_id").unique().sort(pl.all())
        digest = hashlib.sha256(pairs.write_csv().encode()).hexdigest()[:16]
        return cls(rows_of(validation, dataset.users, dataset.items), *for_uplift, digest)

    @property
    def pairs(self) -> Pairs:
        """All that must leave no trace in the training data."""
        return Pairs.joined(self.rows, self.shown, self.unshown)

    def unseen_by(self, manifest: Manifest, dataset: Dataset, arrivals: Arrivals) -> Bools:
        """Which of `rows` an earlier version can be judged on: those whose pair it knew nothing of, or held out too.

        It held out a gate's pair only if the pair had a closed uniform impression by then. Else it was fitted on the
        pair's history, even on the click of an impression that was still pending. Such an impression counts as seen
        whether or not it was clicked, so that no row is chosen by its reward.
        """
        if manifest.validation is not None and manifest.validation == self.validation:
            return np.ones(len(self.rows), bool)
        known = arrivals[arrivals.among(self.rows) & (arrivals.logged_at <= manifest.watermark)].all_gathered()
        unseen = ~self.rows.among(known)
        if manifest.validation is None:
            pending = known.served & (known.logged_at + manifest.reward.window > manifest.watermark)
            unseen |= self.rows.among(known[known.uniform & ~pending & is_gate_pair(dataset, known)])
        return unseen
