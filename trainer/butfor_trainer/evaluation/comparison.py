"""Methods side by side, on files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from butfor.arrays import Ints
from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.patches import Change
from butfor.errors import ButforError
from butfor.files import columns
from butfor.files.options import ReadOptions
from butfor.files.reader import FileReader
from butfor.ids import hashes
from butfor.imports.merging import entries
from butfor.imports.staging import stage
from butfor.model.model import OUTCOME
from butfor.reports.quality import MethodResult, Metrics
from butfor_trainer.data.dataset import Dataset, Impressions
from butfor_trainer.data.reading import build_dataset, rows_of
from butfor_trainer.evaluation import metrics
from butfor_trainer.fitting.cold_start import with_cold_start
from butfor_trainer.methods import by_name
from butfor_trainer.methods.task import Options, Progress, Task


@dataclass(frozen=True)
class Benchmark:
    """A training set, a test set and perhaps a validation set, in one numbering."""

    dataset: Dataset
    validation: Impressions | None
    test: Impressions
    test_users: Ints  # tells apart the users that the dataset does not know

    @classmethod
    def read(
        cls,
        train: Path,
        test: Path,
        validation: Path | None = None,
        users: Path | None = None,
        items: Path | None = None,
        positive_from: float | None = None,
    ) -> Self:
        """From files of impressions, and perhaps of users' and items' attributes."""

        def impressions(path: Path) -> pl.DataFrame:
            options = ReadOptions(positive_from=positive_from)
            rows = FileReader(path, columns.IMPRESSIONS, options).whole()
            if (rows := rows.drop_nulls("reward")).is_empty():
                raise ButforError(f"{path} has no impressions")
            return rows

        item_changes = _patches(FileReader(items, columns.ITEMS)) if items else []
        user_changes = _patches(FileReader(users, columns.USERS)) if users else []
        described = {user_id: patch["attributes"] for user_id, patch in user_changes if patch}
        dataset = build_dataset([impressions(train)], Catalogue().changed(item_changes), described)
        guide = rows_of(impressions(validation), dataset.users, dataset.items) if validation else None
        if guide is not None:
            dataset = replace(dataset, impressions=_without_copies(dataset.impressions, guide))
        rows = impressions(test)
        return cls(dataset, guide, rows_of(rows, dataset.users, dataset.items), hashes(rows["user_id"]))

    def score(self, method: str, options: Options) -> Metrics:
        """Fit one method, and measure it on the test rows."""
        fitted = by_name.fit(method, Task(self.dataset, options, self.validation))
        logits = with_cold_start(fitted.scorers[OUTCOME], self.dataset).logits(self.test.user, self.test.item)
        return metrics.evaluate(logits, self.test.reward, self.test_users)


def compare(
    data: Benchmark, methods: Sequence[str] | None, seeds: int, options: Options, progress: Progress
) -> list[MethodResult]:
    """Each method's mean metrics over seeds with their `sd`, or the `reason` that it has none."""
    methods = methods or by_name.METHODS
    if unknown := set(methods) - set(by_name.METHODS):
        raise ButforError(f"there is no method {min(unknown)!r}; there are {', '.join(by_name.METHODS)}")
    results = []
    for n, method in enumerate(methods):
        runs, reason = [], None
        try:
            for seed in range(seeds):
                progress("comparing", n * seeds + seed, len(methods) * seeds)
                runs.append(data.score(method, replace(options, seed=seed)))
        except ButforError as error:
            reason = str(error)
        values = {name: [x for run in runs if (x := getattr(run, name)) is not None] for name in Metrics.model_fields}
        means = {name: np.mean(each) for name, each in values.items() if each}
        spreads = {name: np.std(each, ddof=1) for name, each in values.items() if len(each) > 1}
        results.append(MethodResult.of(means, method=method, sd=Metrics.of(spreads), reason=reason))
    return results


def _without_copies(rows: Impressions, validation: Impressions) -> Impressions:
    """A copy has a validation row's pair and source. Published splits, such as Coat's, let a pair be both a control
    row in training and a uniform row elsewhere, and they are compared as published."""
    copies = np.where(
        rows.uniform, rows.among(validation[validation.uniform]), rows.among(validation[~validation.uniform])
    )
    return rows[~copies]


def _patches(reader: FileReader) -> list[Change]:
    with stage(reader) as staged:
        return [(entry.id, entry.patch) for chunk in entries(staged) for entry in chunk]
