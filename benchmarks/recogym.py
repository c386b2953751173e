"""butfor in Criteo's RecoGym, where what people view may be a false guide to what they click when it is shown.

A shop imports 3,000 people's views and impressions, and trains with no setting. Its old recommender showed one of the
items that the person had viewed, or a tenth of the time any item. Then strangers view a few items, and each is shown
butfor's first choice. The figure is their true click rate, as a share of that of the best item for each of them.
Each *flip* swaps what two similar items earn when they are shown, and leaves how they are viewed as it was.

RecoGym asks for libraries that its simulator never loads, so install only these, in a folder of their own:

pip install --no-deps --target GYM recogym==0.1.3.0 gym==0.26.2 gym-notices cloudpickle pandas python-dateutil six
PYTHONPATH=GYM python -m benchmarks.recogym FOLDER [SEED…]      # FOLDER keeps the simulated logs for the next run
"""

import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl

from benchmarks.reporting import show
from butfor.times import DAY, MINUTE, SECOND, now
from tests.support.butfor import Butfor

TARGETS = {50: 0.85, 0: 0.95}  # by the number of flips
SEEDS = range(5)
ITEMS = 200
PEOPLE = 3000
STRANGERS = 2000
UNIFORM_SHARE = 0.1
LOG_DAYS = 30
STEP = 10 * SECOND


def simulate(folder, flips, seed):
    """Write the shop's log, the strangers' views and their true click rates into the folder."""
    # RecoGym's own recommenders do not import with today's SciPy, and its simulator needs none of them.
    sys.modules.setdefault("recogym.agents", mock.Mock())
    from recogym.envs.reco_env_v1 import RecoEnv1, env_1_args, ff

    gym = RecoEnv1()
    world = {"num_products": ITEMS, "K": 5, "sigma_omega": 0, "number_of_flips": flips, "random_seed": seed}
    gym.init_gym(env_1_args | world)
    rng = np.random.default_rng(seed)

    views = []
    impressions = []
    for person in range(PEOPLE):
        visit(gym, person, views=views, impressions=impressions, rng=rng)

    strangers_views = []
    click_rates = []
    for number in range(STRANGERS):
        gym.reset(PEOPLE + number)
        observation, *_ = gym.step(None)
        strangers_views += [view_row(f"stranger {number}", view, -10 * MINUTE) for view in observation.sessions()]
        click_rates.append(ff((gym.beta @ gym.omega + gym.mu_bandit).ravel()))

    folder.mkdir(parents=True, exist_ok=True)
    pl.DataFrame(views).write_parquet(folder / "views.parquet")
    pl.DataFrame(impressions).write_parquet(folder / "impressions.parquet")
    pl.DataFrame(strangers_views).write_parquet(folder / "strangers.parquet")
    np.save(folder / "click_rates.npy", click_rates)


def visit(gym, person, *, views, impressions, rng):
    """Let one person browse and be shown items until they leave, and append what happened to the two lists."""
    user_id = f"u{person}"
    started_at = -DAY - int(rng.integers(LOG_DAYS * DAY))
    viewed = []
    gym.reset(person)
    observation, _, has_left, _ = gym.step(None)
    while True:
        views += [view_row(user_id, view, started_at) for view in observation.sessions()]
        viewed += [view["v"] for view in observation.sessions()]
        if has_left:
            return
        is_uniform = rng.random() < UNIFORM_SHARE
        item = rng.integers(ITEMS) if is_uniform else viewed[rng.integers(len(viewed))]
        row = {"user_id": user_id, "item_id": f"i{item}", "timestamp": started_at + gym.current_time * STEP}
        observation, reward, has_left, _ = gym.step(item)
        impressions.append(row | {"reward": int(reward), "source": "uniform" if is_uniform else "control"})


def view_row(user_id, view, started_at):
    return {"user_id": user_id, "item_id": f"i{view['v']}", "type": "view", "timestamp": started_at + view["t"] * STEP}


def dated(file):
    """Read a simulated file, whose times count from the present."""
    return pl.read_parquet(file).with_columns((pl.col("timestamp") + now()).cast(pl.Datetime("us", "UTC")))


def share_of_best(butfor, folder):
    """Import and train, and return the strangers' click rate on their first item as a share of the best possible."""
    butfor.load("items", pl.DataFrame({"item_id": [f"i{item}" for item in range(ITEMS)]}))
    butfor.load("events", dated(folder / "views.parquet"))
    butfor.load("impressions", dated(folder / "impressions.parquet"))
    butfor.run("train")

    butfor.load("events", dated(folder / "strangers.parquet"))
    user_ids = [f"stranger {number}" for number in range(STRANGERS)]
    lists = butfor.csv("recommend", "--users", butfor.file(pl.DataFrame({"user_id": user_ids})), "--k", 1)
    first_items = dict(lists.select("user_id", "item_id").iter_rows())
    shown = [int(first_items[user_id].removeprefix("i")) for user_id in user_ids]
    click_rates = np.load(folder / "click_rates.npy")
    return click_rates[np.arange(STRANGERS), shown].mean() / click_rates.max(axis=1).mean()


def main(root, seeds):
    for flips, target in TARGETS.items():
        shares = []
        for seed in seeds:
            folder = root / f"flips-{flips}-seed-{seed}"
            if not (folder / "click_rates.npy").exists():
                simulate(folder, flips, seed)
            with tempfile.TemporaryDirectory() as scratch:
                shares.append(share_of_best(Butfor(scratch), folder))
            show(f"{flips} flips, seed {seed}", shares[-1])
        show(f"{flips} flips, share of the best click rate", np.mean(shares), "≥", target)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), [int(seed) for seed in sys.argv[2:]] or SEEDS)
