"""The paper's Figure 1: quality against the size of the uniform sample."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from butfor.errors import ButforError
from butfor.reports.quality import CurvePoint
from butfor_trainer.evaluation.comparison import Benchmark, compare
from butfor_trainer.methods.task import Options, Progress

SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)
DRAWN = ("auto", "cause-prod-c", "sp2v-blend", "wsp2v-blend", "sp2v-no")


class Canvas:
    """The figure's file. It is made before any training, so that one which cannot be drawn is refused at once."""

    def __init__(self, path: Path) -> None:
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise ButforError("--figure needs matplotlib, which butfor's `plot` extra brings") from None
        if path.suffix not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
            raise ButforError(f"--figure {path} must be a .png, .svg or .pdf in a folder that exists")
        self.path, self.figure = path, Figure(figsize=(9, 3.6), layout="constrained")

    def draw(
        self, data: Benchmark, methods: Sequence[str] | None, seeds: int, options: Options, progress: Progress
    ) -> list[CurvePoint]:
        """Compare the methods at each size of the uniform sample, save the figure, and return its points."""
        rows = data.dataset.impressions
        if not rows.uniform.any():
            raise ButforError("--figure needs uniform rows in the training file")
        lots = np.random.default_rng(0).random(len(rows))  # each sample holds the smaller ones
        points = []
        for share in SHARES:
            kept = rows[~rows.uniform | (lots < share)]
            smaller = replace(data, dataset=replace(data.dataset, impressions=kept))
            results = compare(smaller, methods or DRAWN, seeds, options, progress)
            points += [CurvePoint(uniform_rows=kept.uniform.sum(), **dict(result)) for result in results]
        self._plot(points, methods or DRAWN)
        return points

    def _plot(self, points: list[CurvePoint], methods: Sequence[str]) -> None:
        titles = {"mse_lift": "MSE lift", "auc": "AUC"}
        for axes, metric in zip(self.figure.subplots(1, 2), titles, strict=True):
            for method in methods:
                line = [p for p in points if p.method == method and getattr(p, metric) is not None]
                sizes, means = [p.uniform_rows for p in line], [getattr(p, metric) for p in line]
                spreads = [getattr(p.sd, metric) or 0 for p in line]
                axes.errorbar(sizes, means, spreads, marker="o", markersize=4, label=method)
            axes.set(xlabel="uniform rows in training ($S_t$)", ylabel=titles[metric])
            axes.grid(alpha=0.3)
        self.figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
        self.figure.savefig(self.path, dpi=130)
