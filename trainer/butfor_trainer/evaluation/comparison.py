"""Comparing training methods side by side, on training and test files."""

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
from butfor.imports.merging import merge_rows
from butfor.imports.staging import stage
from butfor.model.model import OUTCOME
from butfor.reports.quality import MethodResult, Metrics
from butfor_trainer.data.dataset import Dataset, Impressions
from butfor_trainer.data.reading import build_dataset, to_impressions
from butfor_trainer.evaluation import metrics
from butfor_trainer.fitting.cold_start import add_cold_start
from butfor_trainer.methods import by_name
from butfor_trainer.methods.task import ProgressCallback, TrainingOptions, TrainingTask


@dataclass(frozen=True)
class BenchmarkData:
    """A training set, a test set and perhaps a validation set of impressions, with users and items numbered alike."""

    dataset: Dataset
    validation: Impressions | None
    test: Impressions
    test_users: Ints  # a hash of each test row's user, which tells apart even those that the dataset does not know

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
        """Read a benchmark from files of impressions, and optionally files of the users' and the items' attributes.

        With `positive_from`, the rewards are ratings, and one of at least that much counts as 1. Training rows that
        repeat a validation row are left out.
        """
        item_changes = _read_changes(FileReader(items, columns.ITEMS)) if items else []
        user_changes = _read_changes(FileReader(users, columns.USERS)) if users else []
        user_attributes = {user_id: patch["attributes"] for user_id, patch in user_changes if patch}
        catalogue = Catalogue().changed(item_changes)
        dataset = build_dataset([_read_impressions(train, positive_from)], catalogue, user_attributes)

        validation_rows = None
        if validation:
            validation_rows = to_impressions(_read_impressions(validation, positive_from), dataset.users, dataset.items)
            dataset = replace(dataset, impressions=_without_copies(dataset.impressions, validation_rows))

        test_frame = _read_impressions(test, positive_from)
        return cls(
            dataset=dataset,
            validation=validation_rows,
            test=to_impressions(test_frame, dataset.users, dataset.items),
            test_users=hashes(test_frame["user_id"]),
        )

    def score(self, method: str, options: TrainingOptions) -> Metrics:
        """Fit the named method on the training set, and return its metrics on the test set."""
        fitted = by_name.fit(method, TrainingTask(self.dataset, options, self.validation))
        # A benchmark has no events and so no histories. The vectors' inner product is then the whole logit.
        tables = add_cold_start(fitted.predictions[OUTCOME], self.dataset)
        logits = tables.logits(self.test.user, self.test.item)
        return metrics.evaluate(logits, self.test.reward, self.test_users)


def compare(
    data: BenchmarkData, methods: Sequence[str] | None, seeds: int, options: TrainingOptions, progress: ProgressCallback
) -> list[MethodResult]:
    """Fit each method with `seeds` different seeds, and return the mean and standard deviation of its test metrics.

    All methods are compared if none is named. One that cannot be fitted on this data gets a `reason` in place of
    metrics. Raises ButforError for the name of a method that does not exist.
    """
    methods = methods or by_name.METHODS
    if unknown := set(methods) - set(by_name.METHODS):
        raise ButforError(f"there is no method {min(unknown)!r}; there are {', '.join(by_name.METHODS)}")
    results = []
    for position, method in enumerate(methods):
        runs = []
        reason = None
        try:
            for seed in range(seeds):
                progress("comparing", position * seeds + seed, len(methods) * seeds)
                runs.append(data.score(method, replace(options, seed=seed)))
        except ButforError as error:
            reason = str(error)
        results.append(_summarise(method, runs, reason))
    return results


def _summarise(method: str, runs: Sequence[Metrics], reason: str | None) -> MethodResult:
    """Return the mean and standard deviation of each metric, over the runs that have it."""
    means = {}
    deviations = {}
    for name in Metrics.model_fields:
        values = [getattr(run, name) for run in runs if getattr(run, name) is not None]
        if values:
            means[name] = np.mean(values)
        if len(values) > 1:
            deviations[name] = np.std(values, ddof=1)
    return MethodResult.of(means, method=method, sd=Metrics.of(deviations), reason=reason)


def _without_copies(rows: Impressions, validation: Impressions) -> Impressions:
    """Return the training rows less those that have both the pair and the source of a validation row.

    The pair alone is not enough. Published splits, such as Coat's, let a pair be both a control row in training and a
    uniform row elsewhere, and they are compared as published.
    """
    among_uniform = rows.among(validation[validation.uniform])
    among_control = rows.among(validation[~validation.uniform])
    is_copy = np.where(rows.uniform, among_uniform, among_control)
    return rows[~is_copy]


def _read_impressions(path: Path, positive_from: float | None) -> pl.DataFrame:
    """Read the impressions of a file that have a reward, and raise ButforError if there are none."""
    reader = FileReader(path, columns.IMPRESSIONS, ReadOptions(positive_from=positive_from))
    rows = reader.whole().drop_nulls("reward")
    if rows.is_empty():
        raise ButforError(f"{path} has no impressions")
    return rows


def _read_changes(reader: FileReader) -> list[Change]:
    """Read a file of users or items as the changes that importing it would make."""
    changes: list[Change] = []
    with stage(reader) as staged:
        for chunk in merge_rows(staged):
            changes += [(entry.id, entry.patch) for entry in chunk]
    return changes
