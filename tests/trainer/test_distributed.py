import json
import subprocess
import sys

from tests.support import archives, logs
from tests.support.servers import free_port

ON_THE_SAME_BUDGET = """
import runpy, butfor_trainer.fitting.tuning as tuning
tuning.BUDGET = 2
runpy.run_module("butfor_trainer", run_name="__main__")
"""


def test_two_processes_publish_one_model_as_good_as_one_process(on_postgres):
    """From a log of every kind of row, half of it archived."""
    archives.fill(on_postgres).run("archive", "--older-than", "28d")
    on_postgres.load("impressions", logs.impressions(6000))
    alone = on_postgres.json("train")
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node",
        "2",
        "--master-addr",
        "127.0.0.1",
        "--master-port",
        str(free_port()),
    ]
    done = subprocess.run(
        [*torchrun, on_postgres.file(ON_THE_SAME_BUDGET, "trainer.py")],
        env=on_postgres.environment() | {"GLOO_SOCKET_IFNAME": "lo"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["counts"] == alone["counts"]
    test = on_postgres.file(logs.impressions(20_000, seed=1))
    aucs = [
        on_postgres.json("evaluate", test, "--model", each["version"])["auc"]
        for each in on_postgres.json("models", "list")
    ]
    assert len(aucs) == 2
    assert abs(aucs[0] - aucs[1]) < 0.005
