"""The rows that a new version is measured on, and which of them the active version has seen."""

import hashlib
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from butfor.arrays import Bools
from butfor.model.manifest import Manifest
from butfor_trainer.data.dataset import ArrivalTimes, Dataset, Impressions
from butfor_trainer.data.folds import is_gate_pair, select_gate_rows
from butfor_trainer.data.reading import to_impressions

_DIGEST_LENGTH = 16  # hexadecimal digits


@dataclass(frozen=True)
class HeldOutRows:
    """The impressions whose pairs of a user and an item are left out of all fitting. Every rank has all of them."""

    rows: Impressions  # the gate's own, or else the validation file's
    validation: str | None  # a digest of the validation file's pairs, if there is such a file

    @classmethod
    def of(cls, dataset: Dataset, validation: pl.DataFrame | None) -> Self:
        """Choose the rows to hold out of a dataset: the gate's share of it, or those of a `validation` file.

        The gate is the check of whether a new version may go live. Its share is the impressions that chance chose,
        among a fixed tenth of all (user, item) pairs.
        """
        if validation is None:
            return cls(select_gate_rows(dataset, dataset.impressions), validation=None)
        item_ids = dataset.catalogue.resolve_aliases(validation["item_id"].to_list())
        validation = validation.with_columns(item_id=pl.Series(item_ids, dtype=pl.String))
        pairs = validation.select("user_id", "item_id").unique().sort(pl.all())
        digest = hashlib.sha256(pairs.write_csv().encode()).hexdigest()[:_DIGEST_LENGTH]
        return cls(to_impressions(validation, dataset.users, dataset.items), validation=digest)

    def unseen_by(self, manifest: Manifest, dataset: Dataset, arrivals: ArrivalTimes) -> Bools:
        """Mark the held-out rows on which the earlier version that has this manifest can be judged fairly.

        Those are the rows whose (user, item) pair that version knew nothing of, or held out too. It held out one of the
        pairs reserved for the gate only if the pair had, by then, a uniform impression whose attribution window had
        closed. Otherwise it was fitted on the pair's history, even on the click of an impression that was still
        pending. Such an impression counts as seen whether or not it was clicked, so that no row is chosen by its
        reward.
        """
        if manifest.validation is not None and manifest.validation == self.validation:
            return np.ones(len(self.rows), bool)
        known = arrivals[arrivals.among(self.rows) & (arrivals.logged_at <= manifest.watermark)].all_gathered()
        unseen = ~self.rows.among(known)
        if manifest.validation is None:
            pending = known.served & (known.logged_at + manifest.reward.window > manifest.watermark)
            held_out_then = known[known.uniform & ~pending & is_gate_pair(dataset, known)]
            unseen |= self.rows.among(held_out_then)
        return unseen
