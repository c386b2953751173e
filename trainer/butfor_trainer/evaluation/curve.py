"""Figure 1 of the CausE paper: each method's quality against the size of the uniform sample."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from butfor.errors import ButforError
from butfor.reports.quality import CurvePoint
from butfor_trainer.evaluation.comparison import BenchmarkData, compare
from butfor_trainer.methods.task import ProgressCallback, TrainingOptions

SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)  # of the uniform training rows, one for each point
DEFAULT_METHODS = ("auto", "cause-prod-c", "sp2v-blend", "wsp2v-blend", "sp2v-no")
METRIC_TITLES = {"mse_lift": "MSE lift", "auc": "AUC"}  # one panel for each


class LearningCurveFigure:
    """A figure of the methods' quality against the size of the uniform sample, and the file that it is saved to.

    It is created before any training, so that a figure which cannot be drawn or saved is refused at once.
    """

    def __init__(self, path: Path) -> None:
        try:
            from matplotlib.figure import Figure
        except ImportError:
            raise ButforError("--figure needs matplotlib, which butfor's `plot` extra brings") from None
        if path.suffix not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
            raise ButforError(f"--figure {path} must be a .png, .svg or .pdf in a folder that exists")
        self.path = path
        self.figure = Figure(figsize=(9, 3.6), layout="constrained")

    def draw(
        self,
        data: BenchmarkData,
        methods: Sequence[str] | None,
        seeds: int,
        options: TrainingOptions,
        progress: ProgressCallback,
    ) -> list[CurvePoint]:
        """Compare the methods at each size of the uniform sample, save the figure, and return its points."""
        rows = data.dataset.impressions
        if not rows.uniform.any():
            raise ButforError("--figure needs uniform rows in the training file")
        methods = methods or DEFAULT_METHODS
        draws = np.random.default_rng(0).random(
            len(rows)
        )  # the same for every size, so a sample holds the smaller ones
        points = []
        for share in SHARES:
            sample = rows[~rows.uniform | (draws < share)]
            smaller = replace(data, dataset=replace(data.dataset, impressions=sample))
            results = compare(smaller, methods, seeds, options=options, progress=progress)
            points += [CurvePoint(uniform_rows=sample.uniform.sum(), **dict(result)) for result in results]
        self._plot(points, methods)
        return points

    def _plot(self, points: list[CurvePoint], methods: Sequence[str]) -> None:
        """Draw a panel for each metric, with a line and error bars for each method, and save the figure."""
        panels = self.figure.subplots(1, len(METRIC_TITLES))
        for axes, (metric, title) in zip(panels, METRIC_TITLES.items(), strict=True):
            for method in methods:
                line = [point for point in points if point.method == method and getattr(point, metric) is not None]
                sizes = [point.uniform_rows for point in line]
                means = [getattr(point, metric) for point in line]
                deviations = [getattr(point.sd, metric) or 0 for point in line]
                axes.errorbar(sizes, means, deviations, marker="o", markersize=4, label=method)
            axes.set(xlabel="uniform rows in training ($S_t$)", ylabel=title)
            axes.grid(alpha=0.3)
        self.figure.legend(*panels[-1].get_legend_handles_labels(), loc="outside right center", frameon=False)
        self.figure.savefig(self.path, dpi=130)
