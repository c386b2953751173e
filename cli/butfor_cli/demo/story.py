"""The demo's steps, and the truth that it holds butfor to."""

import signal
import time
from contextlib import suppress
from typing import Any

import numpy as np

from butfor import wording
from butfor.arrays import Ints, top
from butfor.experiments import lifecycle
from butfor.experiments.result import read_result
from butfor.settings import Objective
from butfor_cli.console import print_json, say, table, warn
from butfor_cli.demo.shop import K, Shop, mean_over
from butfor_cli.demo.stage import Stage, staged_shop
from butfor_trainer.drift.report import store_drift
from butfor_trainer.methods.task import Options
from butfor_trainer.pipeline import Run

QUICKLY = Run(options=Options(most_fits=3))  # someone is waiting
OLD_VISITS = 8
DAYS = 6
OBJECTIVES: tuple[Objective, ...] = "outcome", "incremental"
SETTINGS = {"epsilon": "0.2", "explore": "slate"}  # a shop this small has to explore more
INVITATION = """
Still serving; Ctrl-C stops it. Open {url}/dashboard, or try

  curl {url}/v1/recommendations -H 'Content-Type: application/json' -d '{{"user_id": "u1", "k": 3}}'
"""


def run(port: int, *, keep_serving: bool, as_json: bool) -> None:
    shop = Shop()
    with staged_shop(shop, port, **SETTINGS) as stage:
        _learn(stage)
        figures = {
            "click_rates": click_rates(stage),
            "objectives": {each: sales(shop, stage.lists(each)) for each in OBJECTIVES},
            "experiment": _experiment(stage),
        }
        print_json(figures) if as_json else _tell(figures)
        if keep_serving:
            (warn if as_json else say)(INVITATION.format(url=f"http://127.0.0.1:{port}"))
            with suppress(KeyboardInterrupt):
                store_drift(stage.database, stage.settings)  # for the dashboard
                signal.pause()


def _learn(stage: Stage) -> None:
    shop = stage.shop
    warn(f"1/5 Importing the old recommender's log: {len(shop.users):,} users, {len(shop.items)} items")
    stage.import_catalogue()
    rows = stage.import_old_log(OLD_VISITS)
    warn(f"2/5 Training on its {rows:,} impressions, none of them random")
    stage.visitors.wait_until_serving(stage.train(QUICKLY).version)
    warn(f"3/5 Serving {DAYS * len(shop.users):,} visits over HTTP, a fifth of them random")
    for _ in range(DAYS):
        stage.day()
    warn("4/5 Training again, with the random slice")
    trained = stage.train(QUICKLY)
    stage.visitors.wait_until_serving(trained.version if trained.promoted else 1)


def click_rates(stage: Stage) -> dict[str, float]:
    shop = stage.shop
    best_for_all = np.tile(top(shop.click.mean(axis=0)[None], K), (len(shop.users), 1))
    return {
        "random": float(shop.click.mean()),
        "popular": mean_over(shop.click, best_for_all),
        "old": mean_over(shop.click, shop.old_lists(stage.everyone)),
        "butfor": mean_over(shop.click, stage.lists()),
        "best_possible": mean_over(shop.click, top(shop.click, K)),
    }


def sales(shop: Shop, lists: Ints) -> dict[str, float]:
    """Per thousand lists: purchases of items that were shown, and those that the showing caused."""
    caused = 1000 * K * mean_over(shop.caused, lists)
    return {"attributed": caused + 1000 * K * mean_over(shop.anyway, lists), "caused": caused}


def _experiment(stage: Stage) -> dict[str, Any]:
    warn("5/5 Running an experiment: half the users are shown nothing")
    shop, settings = stage.shop, stage.settings
    with stage.database.write() as connection:
        lifecycle.start(
            connection,
            "demo",
            holdout=0.5,
            baseline=0,
            horizon=settings.attribution_window,
            planned_users=len(shop.users),
            goal_events=settings.goal_events,
        )
    time.sleep(1)  # for the worker to notice
    lists = stage.day(objective="incremental")
    with stage.database.read() as connection:
        result = read_result(connection)
    users = np.flatnonzero(lists[:, 0] >= 0)
    true = shop.lift(users, lists[users])
    return {c["metric"]: {"true": true[c["metric"]], **c} for c in result["comparisons"]}


def _tell(figures: dict[str, Any]) -> None:
    rates = figures["click_rates"]
    names = {"popular": "popular (best list for everyone)", "old": "old recommender", "best_possible": "best possible"}
    say()
    table(
        ["list", "true click rate", "against old"],
        ([names.get(n, n), f"{r:.2%}", f"{r / rates['old']:.2f}×"] for n, r in rates.items()),
    )
    say()
    table(
        ["objective", "sales attributed", "sales caused (per 1,000 lists)"],
        ([name, round(each["attributed"]), round(each["caused"])] for name, each in figures["objectives"].items()),
    )
    say()
    table(
        ["lift per user", "true", "measured (95%)", "verdict"],
        (
            [m, wording.amount(c["true"], m), wording.interval(c["absolute"], m), c["verdict"]]
            for m, c in figures["experiment"].items()
        ),
    )
