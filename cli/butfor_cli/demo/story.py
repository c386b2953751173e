"""The demo's steps, and the truth that it holds butfor to."""

import shlex
import signal
import time
from contextlib import suppress

import numpy as np

from butfor.arrays import Ints, top
from butfor.experiments import lifecycle
from butfor.experiments.design import ExperimentDesign
from butfor.experiments.report import read_lift
from butfor.reports.lift import Metric
from butfor.settings import Objective
from butfor_cli.demo.figures import CheckedLift, DemoReport, Sales, print_tables
from butfor_cli.demo.sandbox import Sandbox, sandboxed
from butfor_cli.demo.shop import K, Shop, mean_over
from butfor_cli.demo.storefront.hosting import opened_storefront
from butfor_cli.terminal import print_json, say, warn
from butfor_trainer.drift.report import store_drift
from butfor_trainer.methods.task import TrainingOptions
from butfor_trainer.pipeline import TrainingRequest

QUICKLY = TrainingRequest(options=TrainingOptions(most_fits=3))  # someone is waiting
OLD_VISITS = 8
DAYS = 6
OBJECTIVES: tuple[Objective, ...] = "outcome", "incremental"
SETTINGS = {"epsilon": "0.2", "explore": "slate", "currency": "EUR"}  # a shop this small has to explore more
TESTED = "shelf"  # the experiment's placement, so that nobody who tries the demo is in its holdout
INVITATION = """
Still serving; Ctrl-C stops it.

  A shop whose lists follow your clicks    {shop}
  The console                              {url}/dashboard

  curl {url}/v1/recommendations -H 'Content-Type: application/json' -d '{{"user_id": "u1", "k": 3}}'
  BUTFOR_HOME={home} butfor pause
"""


def run(port: int, seed: int | None, *, keep_serving: bool, as_json: bool) -> None:
    """Run the demo: train on a simulated shop, run an experiment, and print how both compare with the truth.

    With `keep_serving` it then opens the shop front, and serves on `port` until it is interrupted.
    """
    shop = Shop()
    with sandboxed(shop, port, seed, **SETTINGS) as sandbox:
        warn(f"The demo's home is {sandbox.settings.home}, and goes when it ends")
        version = _learn(sandbox)
        sandbox.visitors.browse(sandbox.everyone)  # lists are judged at the start of a fresh session
        rates = _click_rates(sandbox)
        sales = {objective: _sales(shop, sandbox.lists(objective)) for objective in OBJECTIVES}
        _start_experiment(sandbox, seed)
        figures = DemoReport(click_rates=rates, objectives=sales, experiment=_lifts(sandbox))
        if as_json:
            print_json(figures)
        else:
            print_tables(figures)
        if keep_serving:
            home = shlex.quote(str(sandbox.settings.home))
            with suppress(KeyboardInterrupt), opened_storefront(sandbox, version) as storefront:
                announce = warn if as_json else say  # with --json, standard output holds the one document
                announce(INVITATION.format(url=f"http://127.0.0.1:{port}", shop=storefront, home=home))
                store_drift(sandbox.database, sandbox.settings)  # for the console
                signal.pause()


def _learn(sandbox: Sandbox) -> int | None:
    """Import, train, serve some days of visits and train again. Return the model version that then serves."""
    shop = sandbox.shop
    warn(f"1/5 Importing the old recommender's log: {len(shop.users):,} users, {len(shop.items)} items")
    sandbox.import_catalogue()
    rows = sandbox.import_old_log(OLD_VISITS)
    warn(f"2/5 Training on its {rows:,} impressions, none of them random")
    sandbox.visitors.wait_until_serving(sandbox.train(QUICKLY).version)
    warn(f"3/5 Serving {DAYS * len(shop.users):,} visits over HTTP, a fifth of them random")
    for _ in range(DAYS):
        sandbox.day()
    warn("4/5 Training again, with the random slice")
    trained = sandbox.train(QUICKLY)
    version = trained.version if trained.promoted else 1
    sandbox.visitors.wait_until_serving(version)
    return version


def _click_rates(sandbox: Sandbox) -> dict[str, float]:
    shop = sandbox.shop
    best_for_all = np.tile(top(shop.click.mean(axis=0)[None], K), (len(shop.users), 1))
    return {
        "random": float(shop.click.mean()),
        "popular": mean_over(shop.click, best_for_all),
        "old": mean_over(shop.click, shop.old_lists(sandbox.everyone)),
        "butfor": mean_over(shop.click, sandbox.lists()),
        "best_possible": mean_over(shop.click, top(shop.click, K)),
    }


def _sales(shop: Shop, lists: Ints) -> Sales:
    caused = 1000 * K * mean_over(shop.caused, lists)
    return Sales(attributed=caused + 1000 * K * mean_over(shop.anyway, lists), caused=caused)


def _start_experiment(sandbox: Sandbox, seed: int | None) -> None:
    warn("5/5 Running an experiment: half the users are shown nothing")
    shop = sandbox.shop
    settings = sandbox.settings
    design = ExperimentDesign(
        holdout=0.5, placements=[TESTED], horizon=settings.attribution_window, planned_users=len(shop.users)
    )
    lifecycle.start(sandbox.database, settings, "demo", design, None if seed is None else f"demo {seed}")
    time.sleep(1)  # for the worker to notice


def _lifts(sandbox: Sandbox) -> dict[Metric, CheckedLift]:
    """Serve one day of the experiment, and return each metric's measured lift beside the true one."""
    lists = sandbox.day(objective="incremental", placement=TESTED)
    with sandbox.database.read() as connection:
        result = read_lift(connection, sandbox.settings)
    users = np.flatnonzero(lists[:, 0] >= 0)
    true = sandbox.shop.lift(users, lists[users])
    return {lift.metric: CheckedLift(true=true[lift.metric], **lift.document()) for lift in result.comparisons}
