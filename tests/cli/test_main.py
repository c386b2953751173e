import subprocess
import sys

import pytest


def test_help_and_serving_load_no_training_library():
    code = "import sys, butfor_cli.main, butfor_service.app.server, butfor_service.app.application; print(*sys.modules)"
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
