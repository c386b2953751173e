"""butfor against the truth of the simulated shop, learning through the real service.

python -m benchmarks.shop ranking|habits|incremental|shortlist|rounds [SEEDS]
"""

import sys

import numpy as np
import polars as pl
from implicit.als import AlternatingLeastSquares
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.reporting import show
from benchmarks.shop_sandbox import shop_sandbox
from butfor.arrays import sigmoid, top
from butfor.log.reader import LogReader
from butfor.settings import RewardRule
from butfor.times import DAY, now
from butfor_trainer.pipeline import TrainingRequest
from tests.support.shop import K, Shop, mean_over

OLD_VISITS = 8
DAYS = 6
SETTINGS = {"epsilon": "0.2", "explore": "slate"}  # a shop this small has to explore more
PLAIN = {"repeat_buyers": 0, "sessions": False}  # tastes that never change, as ALS assumes


def day(sandbox):
    """Everyone visits, and then all that is logged becomes a day older, so that each day is a visit of its own."""
    sandbox.day()
    with sandbox.database.write() as connection:
        for table, column in ("events", "timestamp"), ("events", "received_at"), ("recommendations", "timestamp"):
            connection.exec_driver_sql(f"UPDATE {table} SET {column} = {column} - {DAY}")


def served(sandbox, days=DAYS, **catalogue):
    """Import the old log, train a first model, and serve some days of visits."""
    sandbox.import_catalogue(**catalogue)
    sandbox.import_rows("impressions", sandbox.shop.old_log(OLD_VISITS))
    sandbox.client.wait_until_serving(sandbox.train().version)
    for _ in range(days):
        day(sandbox)


def tuned_als(sandbox):
    """On every event, the latest views too, and tuned on the truth itself, which butfor never sees."""
    query = """SELECT user_id, item_id FROM imported_impressions WHERE reward = 1
               UNION ALL SELECT user_id, item_id FROM events"""
    with sandbox.database.read() as connection:
        pairs = np.array([(int(u[1:]), int(i[1:])) for u, i in connection.exec_driver_sql(query)])
    liked = sparse.csr_matrix((np.ones(len(pairs)), pairs.T), sandbox.shop.click.shape)
    rewards = []
    for factors in 4, 8, 32:
        for ridge in 1, 30, 100, 300:
            for alpha in 3, 20:
                with threadpool_limits(1):
                    als = AlternatingLeastSquares(factors, ridge, alpha, random_state=0, num_threads=1)
                    als.fit(liked, show_progress=False)
                rewards.append(mean_over(sandbox.shop.click, top(als.user_factors @ als.item_factors.T, K)))
    return max(rewards)


def ceiling(sandbox):
    """For a plain shop: the best that any model could do with this log. It is told every item's true nature and how
    users vary, and ranks by each user's exact posterior."""
    shop, shown, clicked, bought = sandbox.shop, *np.zeros((3, *sandbox.shop.click.shape))
    with sandbox.database.read() as connection:
        log = LogReader(connection, now())
        served_rows = log.served_impressions(RewardRule(("click",), sandbox.settings.attribution_window))
        rows = pl.concat(each["user_id", "item_id", "reward"] for each in (*log.imported_impressions(), *served_rows))
        sales = pl.concat(log.item_events(["purchase"], since=0))
    for counts, pairs in (shown, rows), (clicked, rows.filter(reward=1)), (bought, sales):
        np.add.at(counts, tuple(pairs[name].str.slice(1).cast(int).to_numpy() for name in ("user_id", "item_id")), 1)
    mean, (_, sizes, axes) = (
        shop.logits.mean(axis=0),
        np.linalg.svd(shop.logits - shop.logits.mean(axis=0), full_matrices=False),
    )
    draws = np.random.default_rng(0).normal(size=(40_000, 7)) * sizes[:7] / len(shop.users) ** 0.5
    click = sigmoid(mean + draws @ axes[:7])
    unshown = DAYS * click @ (shop.anyway[0] / shop.click[0] * shop.sells_itself)
    ln = (clicked + bought * shop.sells_itself) @ np.log(click).T + (shown - clicked) @ np.log1p(-click).T - unshown
    return mean_over(shop.click, top(np.exp(ln - ln.max(axis=1, keepdims=True)) @ click, K))


def new_user_gain(sandbox):
    """The shop's users, under new ids, visit until they have clicked five items."""
    shop, users = sandbox.shop, sandbox.everyone[:500]

    def lists(users=users):
        bodies = [{"user_id": f"new{user}"} for user in users]
        answers = sandbox.client.post("/v1/recommendations", bodies)
        return np.array([[int(item["item_id"][1:]) for item in answer["items"]] for answer in answers])

    first, left = lists(), np.full(len(users), 5)
    while left.any():
        browsing = users[left > 0]
        shown = lists(browsing)
        clicked = shop.visit(browsing, shown).clicked
        clicked &= clicked.cumsum(axis=1) <= left[browsing, None]
        left[browsing] -= clicked.sum(axis=1)
        events = [
            {"user_id": f"new{browsing[n]}", "type": "click", "item_id": shop.items[shown[n, j]]}
            for n, j in np.argwhere(clicked)
        ]
        sandbox.client.post("/v1/feedback", [{"events": events}])
    return mean_over(shop.click[users], lists()) / mean_over(shop.click[users], first)


def ranking_run(seed, old_skill=1, **world):
    """With no attributes, which only `auto` could use."""
    shop = Shop(seed, old_skill=old_skill, **world)
    with shop_sandbox(shop, **SETTINGS) as sandbox:
        served(sandbox, with_attributes=False)
        cause = sandbox.train(TrainingRequest("cause-prod-c", promotion="never")).version
        auto = sandbox.train()
        sandbox.browse(sandbox.everyone)
        reward = mean_over(shop.click, sandbox.lists(version=auto.version))
        figures = {"cause": reward / mean_over(shop.click, sandbox.lists(version=cause))}
        if old_skill:
            users, items = np.random.default_rng(0).integers([len(shop.users), len(shop.items)], size=(100_000, 2)).T
            with sandbox.offline(auto.version) as offline:
                logits = offline.logits([shop.users[n] for n in users], [shop.items[n] for n in items])
            true_rate = np.mean(shop.click + shop.anyway - shop.click * shop.anyway)
            figures["level"] = sigmoid(logits).mean() / true_rate
            figures["als"] = reward / (als := tuned_als(sandbox))
            figures |= {"ceiling": ceiling(sandbox) / als} if world == PLAIN else {}
            sandbox.client.wait_until_serving(auto.version)
            figures["new"] = new_user_gain(sandbox)
    print(f"seed {seed}, old_skill {old_skill}: reward {reward:.4f}", figures, flush=True)
    return figures


def habits(seeds):
    runs = [ranking_run(seed) for seed in range(seeds)]
    show("auto / tuned ALS", np.mean([run["als"] for run in runs]), "≥", 1.15)
    show("worst error of the mean score", max(abs(run["level"] - 1) for run in runs), "≤", 0.1)


def ranking(seeds):
    fair, noise = ([ranking_run(seed, skill, **PLAIN) for seed in range(seeds)] for skill in (1, 0))
    show("auto / cause-prod-c", np.mean([run["cause"] for run in fair]), "≥", 1.15)
    show("auto / tuned ALS", np.mean([run["als"] for run in fair]), "≥", 1.15)
    show("the ceiling / tuned ALS", np.mean([run["ceiling"] for run in fair]))
    show("auto / cause-prod-c, old recommender noise", np.mean([run["cause"] for run in noise]), "≥", 1)
    show("worst error of the mean score", max(abs(run["level"] - 1) for run in fair), "≤", 0.1)
    show("a new user after five clicks / before", np.mean([run["new"] for run in fair]), "≥", 1.3)


def incremental_run(seed, **world):
    """No old log: the service starts with no model, and learns only from what it served."""
    shop = Shop(seed, **world)
    with shop_sandbox(shop, **SETTINGS) as sandbox:
        sandbox.import_catalogue()
        sandbox.client.wait_until_serving(None)
        for _ in range(2):
            for _ in range(5):
                day(sandbox)
            trained = sandbox.train()
            sandbox.client.wait_until_serving(trained.version)
        modelled = sandbox.model().incremental
        sandbox.browse(sandbox.everyone)
        lists = [sandbox.lists(each) for each in ("incremental" if modelled else "outcome", "outcome")]
    caused = [mean_over(shop.caused, each) for each in lists]
    if shop.staples.any():
        shown = [mean_over(shop.staples, each) * K * len(each) / shop.staples.sum() for each in lists]
        print(f"staples in their buyers' lists: {shown[0]:.0%} by incremental, {shown[1]:.0%} by outcome")
    print(
        f"seed {seed}, {world}: modelled {modelled}, caused {caused[0]:.5f}, ratio {caused[0] / caused[1]:.3f}",
        flush=True,
    )
    return caused[0] / caused[1]


def incremental(most_seeds):
    for name, world, seeds, target in (
        ("a tenth sell themselves", PLAIN, 5, 1.25),
        ("people also reorder, and come in sessions", {}, 3, 1.25),
        ("almost nothing sells unshown", {"self_selling": 0, "organic": 0.1, **PLAIN}, 3, 0.97),
        ("nothing sells unshown", {"self_selling": 0, "organic": 0, **PLAIN}, 1, 0.97),
    ):
        ratio = np.mean([incremental_run(seed, **world) for seed in range(min(seeds, most_seeds))])
        show(f"extra purchases, incremental / outcome, where {name}", ratio, "≥", target)


def shortlist_run(seed, mode):
    """A large catalogue, of which each user wants little."""
    shop = Shop(seed, items=10_000, pickiness=2)
    with shop_sandbox(shop, epsilon="0.2", explore=mode) as sandbox:
        sandbox.import_catalogue()
        sandbox.client.wait_until_serving(None)
        for days in 3, 10:
            for _ in range(days):
                day(sandbox)
            trained = sandbox.train()
            sandbox.wait_until_serving()
        with sandbox.database.read() as connection:
            shown = pl.concat(LogReader(connection, now()).served_impressions(sandbox.settings.reward_rule))
        drawn = shown.filter("explored", pl.col("model_version").is_not_null())
        sandbox.browse(sandbox.everyone)
        figures = (
            drawn["reward"].sum(),
            drawn["reward"].mean(),
            mean_over(shop.click, sandbox.lists(version=trained.version)),
        )
    print(f"seed {seed}, {mode}:", figures, drawn.group_by("source").agg(pl.len(), pl.sum("reward")).rows(), flush=True)
    return figures


def shortlist(seeds):
    slot, short = (
        np.mean([shortlist_run(seed, mode) for seed in range(seeds)], axis=0) for mode in ("slot", "shortlist")
    )
    for n, name in enumerate(["rewards found by exploring", "their rate", "the next version's click rate"]):
        print(f"{name}: {slot[n]:.4g} by slot, {short[n]:.4g} by shortlist")
        show("  shortlist / slot", short[n] / slot[n])


def rounds(_):
    shop, rewards = Shop(**PLAIN), []
    with shop_sandbox(shop, **SETTINGS) as sandbox:
        served(sandbox, days=0)
        for number in range(1, 11):
            day(sandbox)
            trained = sandbox.train(TrainingRequest(promotion="scheduled"))
            sandbox.wait_until_serving()
            rewards.append(mean_over(shop.click, sandbox.lists()))
            print(f"round {number}: {rewards[-1]:.4f}, gate {trained.gate.outcome}", flush=True)
    show("worst round / the one before", min(np.divide(rewards[1:], rewards[:-1])), "≥", 0.97)
    show("last round / first", rewards[-1] / rewards[0], ">", 1)


if __name__ == "__main__":
    runs = {each.__name__: each for each in (ranking, habits, incremental, shortlist, rounds)}
    runs[sys.argv[1]](int(sys.argv[2]) if sys.argv[2:] else 5)
