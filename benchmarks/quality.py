"""Every method on Coat or MovieLens-100K, over five splits.

python -m benchmarks.quality coat FOLDER      # with split-0 … split-4, users.csv and items.csv
python -m benchmarks.quality movielens FILE   # the ratings, in any form that `butfor split` reads
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.reporting import show
from butfor_trainer.evaluation.comparison import BenchmarkData
from butfor_trainer.methods.by_name import METHODS
from butfor_trainer.methods.recipes import BASELINES
from butfor_trainer.methods.task import TrainingOptions
from tests.support.butfor import Butfor

SPLITS = range(5)


def read(folder, *attributes):
    return BenchmarkData.read(folder / "train.csv", folder / "test.csv", folder / "valid.csv", *attributes)


def row(label, method, splits, **options):
    runs = [data.score(method, TrainingOptions(seed, **options)) for seed, data in enumerate(splits)]
    forms = {"auc": ".4f", "ndcg_at_5": ".3f", "mse_lift": ".1%", "nll_lift": ".1%"}
    values = {name: [getattr(run, name) for run in runs] for name in forms}
    cells = (f"{np.mean(values[n]):{form}} ± {np.std(values[n], ddof=1):{form}}" for n, form in forms.items())
    print(f"| {label} | {' | '.join(cells)} |", flush=True)
    return {name: np.mean(each) for name, each in values.items()}


def table(splits):
    print("| method | AUC | NDCG@5 | MSE lift | NLL lift |")
    means = {method: row(f"`{method}`", method, splits) for method in METHODS}
    row("`cause-prod-c --tie l2`", "cause-prod-c", splits, tie="l2")
    row("`cause-prod-c --optimiser sgd`", "cause-prod-c", splits, optimiser="sgd")
    return means


def unseen(data):
    new = ~data.test.among(data.dataset.impressions)
    return replace(data, test=data.test[new], test_users=data.test_users[new])


def coat(root):
    folders = [root / f"split-{n}" for n in SPLITS]
    plain = [read(folder) for folder in folders]
    described = [read(folder, root / "users.csv", root / "items.csv") for folder in folders]
    with_attributes = row("`auto`, with attributes", "auto", described)
    means = table(plain)
    row("`auto`, pairs absent from training", "auto", map(unseen, plain))
    row("the same, with attributes", "auto", map(unseen, described))
    show("share of test pairs in training", np.mean([d.test.among(d.dataset.impressions).mean() for d in plain]))
    show("cause-prod-c AUC", means["cause-prod-c"]["auc"], "≥", 0.765)
    show("auto AUC", means["auto"]["auc"], "≥", 0.78)
    show("auto NDCG@5", means["auto"]["ndcg_at_5"], "≥", 0.56)
    show("with attributes, AUC", with_attributes["auc"], "≥", 0.795)
    show("with attributes, NDCG@5", with_attributes["ndcg_at_5"], "≥", 0.585)


def movielens(ratings):
    with tempfile.TemporaryDirectory() as scratch:
        butfor = Butfor(scratch)
        for seed in SPLITS:
            butfor.run("split", ratings, "--out", seed, "--positive-from", 5, "--seed", seed)
        means = table([read(Path(scratch, str(seed))) for seed in SPLITS])
    for name, target in ("auc", 0.795), ("mse_lift", 0.175):
        show(f"auto {name}", means["auto"][name], "≥", target)
        show("  less the best baseline's", means["auto"][name] - max(means[m][name] for m in BASELINES), "≥", 0)


if __name__ == "__main__":
    {"coat": coat, "movielens": movielens}[sys.argv[1]](Path(sys.argv[2]).resolve())
