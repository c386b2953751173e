"""butfor on public logs of real shops, used as a shop would: import, train with no setting, and ask the service.
Beside it, in the same run: trending items, the person's own history, and `implicit`'s kNN and ALS.

python -m benchmarks.real_logs DATA [retail diginetica beauty] [--earlier]
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import polars as pl
from implicit.als import AlternatingLeastSquares
from implicit.nearest_neighbours import CosineRecommender
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.reporting import show
from benchmarks.tasks import TASKS
from butfor.arrays import top
from butfor.times import DAY, SECOND, now, rfc3339
from butfor_cli.demo.client import LocalClient
from tests.support.butfor import Butfor

TARGETS = {  # must, aim
    ("next order", "ndcg"): (0.285, 0.31),
    ("new to them", "ndcg"): (0.105, 0.125),
    ("basket", "ndcg"): (0.295, 0.32),
    ("next view", "hit rate"): (0.53, 0.56),
    ("next view", "mrr"): (0.19, 0.21),
    ("last item", "hit rate"): (0.10, 0.12),
}
AT_ONCE = 1000
ONE_CORE = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "POLARS_MAX_THREADS"], "1")
# A child's peak memory starts at its parent's, so the parent must be small.
MEASURED = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print([usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9])"""


def install(butfor, task):
    if task.items is not None:
        butfor.load("items", task.items)
    butfor.load("events", task.events.with_columns(pl.col("timestamp").cast(pl.Datetime("us", "UTC"))))
    return butfor


def train(butfor):
    """In a process of its own, on one core. Returns its report, its CPU-seconds and its peak memory in GB."""
    command = sys.executable, "-c", MEASURED, sys.executable, "-m", "butfor_cli", "train", "--json"
    output = subprocess.check_output(command, env=butfor.environment() | ONE_CORE, stderr=subprocess.DEVNULL, text=True)
    report, _, usage = output.strip().rpartition("\n")
    return json.loads(report), *json.loads(usage)


def ask(service, questions, k):
    client, lists = LocalClient(service.port), []
    for first in range(0, len(questions), AT_ONCE // 4):
        some, at = questions[first : first + AT_ONCE // 4], now()
        views = [
            {"user_id": each.user_id, "type": "view", "item_id": item_id, "timestamp": rfc3339(at - 30 * SECOND * back)}
            for each in some
            for back, item_id in enumerate(each.recent[::-1])
        ]
        service.feedback(*views)
        bodies = [
            {"user_id": each.user_id, "k": k, "basket": each.basket, "explore": False, "test": True}
            | ({"exclude_seen": ["purchase"]} if each.only_new else {})
            for each in some
        ]
        lists += [
            [item["item_id"] for item in answer["items"]] for answer in client.post("/v1/recommendations", bodies)
        ]
    return lists


class Peers:
    """Each scores all items from a row of what the person has had."""

    def __init__(self, task):
        events = task.events.sort("timestamp")
        self.ids = events["item_id"].unique().sort().to_numpy()
        self.numbers = {item_id: n for n, item_id in enumerate(self.ids)}
        self.had = dict(events.group_by("user_id").agg("item_id").iter_rows())
        users, items = (events[name].rank("dense").to_numpy() - 1 for name in ("user_id", "item_id"))
        ages = (events["timestamp"].max() - events["timestamp"]).to_numpy()
        self.trending = np.bincount(items, np.exp(-ages / (14 * DAY)))
        liked = sparse.csr_matrix((np.ones(len(users), np.float32), (users, items))).sign()
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            self.knn, self.als = CosineRecommender(K=100), AlternatingLeastSquares(64, 10, 10, random_state=0)
            for each in self.knn, self.als:
                each.fit(liked, show_progress=False)

    def lists(self, questions, k):
        found = {name: [] for name in ("trending", "own history", "implicit kNN", "implicit ALS")}
        for first in range(0, len(questions), AT_ONCE):
            some = questions[first : first + AT_ONCE]
            histories = [[*self.had.get(each.user_id, ()), *each.recent, *each.basket] for each in some]
            cells = [
                (row, self.numbers[item_id], 1 + 0.001 * n / len(history))  # how often, and then how lately
                for row, history in enumerate(histories)
                for n, item_id in enumerate(history)
                if item_id in self.numbers
            ]
            rows, columns, values = zip(*cells, strict=True)
            had = sparse.csr_matrix((values, (rows, columns)), (len(some), len(self.ids)), np.float32)
            fill = (1e-6 * self.trending / self.trending.max()).astype(np.float32)
            tastes = self.als.recalculate_user(np.arange(len(some)), had.sign())
            excluded = had.multiply(np.array([[bool(each.only_new or each.basket)] for each in some])).nonzero()
            scores = (
                np.zeros(had.shape, np.float32),
                had.toarray(),
                (had.sign() @ self.knn.similarity).toarray(),
                tastes @ self.als.item_factors.T,
            )
            for lists, each in zip(found.values(), scores, strict=True):
                each += fill
                each[excluded] = -np.inf
                lists += self.ids[top(each, k)].tolist()
        return found


def marks(questions, lists, k):
    found = np.zeros((len(lists), k), bool)
    for row, each, items in zip(found, questions, lists, strict=True):
        row[: len(items)] = [item_id in each.answers for item_id in items]
    discounts = 1 / np.log2(np.arange(k) + 2)
    ideal = discounts.cumsum()[[min(len(each.answers), k) - 1 for each in questions]]
    hits = found.any(axis=1)
    return {
        "ndcg": np.mean(found @ discounts / ideal),
        "hit rate": hits.mean(),
        "mrr": np.mean(hits / (found.argmax(axis=1) + 1)),
    }


def run(name, task, folder):
    butfor = install(Butfor(folder), task)
    _, seconds, memory = train(butfor)
    limits = name == "diginetica"
    show(f"{name}, CPU-minutes of training", seconds / 60, "≤" if limits else None, 5)
    show(f"{name}, GB at most", memory, "≤" if limits else None, 2)
    with butfor.serve() as service:
        ours = {kind: ask(service, questions, task.k) for kind, questions in task.questions.items()}
    peers = Peers(task)
    for kind, questions in task.questions.items():
        print(f"{name}, {kind}, {len(questions):,} cases, k = {task.k}")
        for who, lists in ({"butfor": ours[kind]} | peers.lists(questions, task.k)).items():
            print(
                f"  {who:14}", *(f"{metric} {value:.4f} " for metric, value in marks(questions, lists, task.k).items())
            )
        for metric, value in marks(questions, ours[kind], task.k).items():
            for level, target in zip(("must", "aim"), TARGETS.get((kind, metric), ()), strict=False):
                show(f"  {metric}, {level}", value, "≥", target)


if __name__ == "__main__":
    for each in [each for each in sys.argv[2:] if each != "--earlier"] or TASKS:
        with tempfile.TemporaryDirectory() as scratch:
            run(each, TASKS[each](Path(sys.argv[1]), earlier="--earlier" in sys.argv), scratch)
