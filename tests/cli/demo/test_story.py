import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import free_port

ROOT = Path(__file__).parents[3]


def test_the_demo_runs_from_a_wheel_outside_the_checkout_and_keeps_to_its_own_home(butfor):
    site = butfor.folder / "site"
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", butfor.folder],
        cwd=ROOT,
        check=True,
        capture_output=True,
    )
    [wheel] = butfor.folder.glob("*.whl")
    subprocess.run([sys.executable, "-m", "zipfile", "--extract", wheel, site], check=True)
    assert {"home.html", "shop.js", "placements.toml", "butfor.js"} <= {file.name for file in site.rglob("*")}
    butfor.file("epsilon = 0", "butfor.toml")
    environment = butfor.environment(database_url="not used", api_key="not used") | {"PYTHONPATH": str(site)}
    command = [
        sys.executable,
        "-m",
        "butfor_cli",
        "demo",
        "--exit",
        "--json",
        "--seed",
        "0",
        "--port",
        str(free_port()),
    ]
    figures = json.loads(subprocess.check_output(command, cwd=butfor.folder, env=environment))

    rates = figures["click_rates"]
    assert 1.5 <= rates["old"] / rates["random"] <= 2
    assert rates["best_possible"] > rates["butfor"] > max(1.5 * rates["old"], rates["popular"])
    outcome, incremental = figures["objectives"].values()
    assert incremental["caused"] > 1.15 * outcome["caused"]
    assert incremental["attributed"] < outcome["attributed"]
    orders = figures["experiment"]["count"]
    assert orders["verdict"] == "better"
    assert orders["absolute"]["estimate"] == pytest.approx(orders["true"], abs=0.25)
    assert not (butfor.folder / "home").exists()
