"""As on macOS, where one process must not load both torch and FAISS."""

import subprocess
import sys

import numpy as np

from butfor.model import faiss_library
from tests.support import shoppers

AS_ON_MACOS = """
import sys
from butfor.model import faiss_library
from butfor_cli.main import app
from butfor_trainer.fitting import tuning

tuning.BUDGET = 2
faiss_library.CLASHES_WITH_TORCH = True
for command in sys.argv[1:]:
    app(command.split(), standalone_mode=False)
print(*{"torch", "faiss"} & sys.modules.keys())
"""


def test_training_and_its_gate_load_no_faiss_and_their_model_serves(organic_shop):
    organic_shop.load("events", shoppers.events(visits=1, days_ago=0, seed=1))
    command = [sys.executable, "-c", AS_ON_MACOS, "train", "models promote 2", "recommend --k 1"]
    *_, last_list, loaded = subprocess.check_output(command, env=organic_shop.environment(), text=True).splitlines()
    assert loaded == "torch"
    assert organic_shop.run("recommend", "--k", 1).splitlines()[-1].split(",")[:3] == last_list.split(",")[:3]


def test_numpy_finds_what_faiss_does(monkeypatch):
    queries, items = (np.random.default_rng(n).normal(size=(n, 8)).astype("f") for n in (7, 500))
    expected = faiss_library.nearest(queries, items, 10)
    monkeypatch.setattr(faiss_library, "must_avoid_faiss", lambda: True)
    monkeypatch.setattr(faiss_library, "SCORES_AT_ONCE", 1000)
    np.testing.assert_allclose(faiss_library.nearest(queries, items, 10), expected, atol=1e-5)
