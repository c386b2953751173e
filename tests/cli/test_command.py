import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.servers import free_port

ROOT = Path(__file__).parents[2]


def test_help_and_serving_load_no_training_library():
    code = "import sys, butfor_cli.main, butfor_service.server, butfor_service.app; print(*sys.modules)"
    assert not {"torch", "scipy", "polars"} & set(
        subprocess.check_output([sys.executable, "-c", code], text=True).split()
    )


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("train --method svd", 2, "cause-prod-c"),
        ("train --every soon", 2, "duration"),
        ("import events f --column user", 2, "NAME=HEADER"),
        ("import events f --encoding klingon", 2, "encoding"),
        ("import events missing.csv", 1, "missing.csv: No such file"),
        ("models promote 99999999999", 1, "no model version"),
        ("models rollback", 1, "no model is active"),
        ("experiment start e --holdout 10", 1, "such as 0.1"),
        ("experiment stop", 1, "no experiment is running"),
        ("lift nothing", 1, "no experiment 'nothing'"),
        ("export events no/such/folder.csv", 1, "No such file"),
    ],
)
def test_a_refusal_is_one_message_on_standard_error(butfor, arguments, status, cause):
    result = butfor.call(*arguments.split())
    assert (result.status, result.out) == (status, "")
    assert cause in result.err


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
    butfor.file("epsilon = 0", "butfor.toml")
    environment = butfor.environment(database_url="not used", api_key="not used") | {"PYTHONPATH": str(site)}
    command = [sys.executable, "-m", "butfor_cli", "demo", "--exit", "--json", "--port", str(free_port())]
    figures = json.loads(subprocess.check_output(command, cwd=butfor.folder, env=environment))

    rates = figures["click_rates"]
    assert 1.5 <= rates["old"] / rates["random"] <= 2
    assert rates["best_possible"] > rates["butfor"] > max(1.5 * rates["old"], rates["popular"])
    outcome, incremental = figures["objectives"].values()
    assert incremental["caused"] > 1.05 * outcome["caused"]  # the draws are not seeded
    assert incremental["attributed"] < outcome["attributed"]
    orders = figures["experiment"]["count"]
    assert orders["verdict"] == "better"
    assert orders["absolute"]["estimate"] == pytest.approx(orders["true"], abs=0.25)
    assert not (butfor.folder / "home").exists()
