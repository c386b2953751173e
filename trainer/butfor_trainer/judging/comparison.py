"""Methods side by side, on files."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from butfor.arrays import Ints
from butfor.catalogue import Catalogue
from butfor.errors import ButforError
from butfor.files import columns
from butfor.files.options import ReadOptions
from butfor.files.reader import Reader
from butfor.ids import hashes
from butfor.model.model import OUTCOME
from butfor.transfer.records import changes_in
from butfor_trainer.data.log import Impressions, Log
from butfor_trainer.data.reading import build_log, rows_of
from butfor_trainer.finishing import finish
from butfor_trainer.judging import metrics
from butfor_trainer.methods import by_name
from butfor_trainer.methods.task import Options, Progress, Task


@dataclass(frozen=True)
class Benchmark:
    log: Log
    validation: Impressions | None
    test: Impressions
    test_users: Ints  # tells apart the users that the log does not know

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
        def impressions(path: Path) -> pl.DataFrame:
            options = ReadOptions(positive_from=positive_from)
            rows = Reader(path, columns.IMPRESSIONS, options).whole()
            if (rows := rows.drop_nulls("reward")).is_empty():
                raise ButforError(f"{path} has no impressions")
            return rows

        item_changes = changes_in(Reader(items, columns.ITEMS).whole(), "item_id") if items else []
        user_changes = changes_in(Reader(users, columns.USERS).whole(), "user_id") if users else []
        described = {user_id: patch for user_id, patch in user_changes if patch}
        log = build_log([impressions(train)], (), Catalogue().changed(item_changes), described)
        guide = rows_of(impressions(validation), log.users, log.items) if validation else None
        rows = impressions(test)
        return cls(log, guide, rows_of(rows, log.users, log.items), hashes(rows["user_id"]))

    def score(self, method: str, options: Options) -> dict[str, float | None]:
        fitted = by_name.fit(method, Task(self.log, options, self.validation))
        logits = finish(fitted.scorers[OUTCOME], self.log).logits(self.test.user, self.test.item)
        return metrics.evaluate(logits, self.test.reward, self.test_users)


def compare(
    data: Benchmark, methods: Sequence[str] | None, seeds: int, options: Options, progress: Progress
) -> list[dict[str, Any]]:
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
        values = {name: [x for run in runs if (x := run[name]) is not None] for name in metrics.NAMES}
        means = {name: float(np.mean(each)) if each else None for name, each in values.items()}
        spreads = {name: float(np.std(each, ddof=1)) if each[1:] else None for name, each in values.items()}
        results.append({"method": method, **means, "sd": spreads, "reason": reason})
    return results
