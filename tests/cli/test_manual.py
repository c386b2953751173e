"""The manual's commands run as they are written."""

import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import polars as pl

from butfor.times import DAY, now
from tests.support import logs
from tests.support.servers import program

DOCS = Path(__file__).parents[2] / "docs"


def commands(page):
    blocks = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)
    return [shlex.split(line) for line in "".join(blocks).replace("\\\n", "").splitlines()]


def test_the_first_week_and_the_pages_after_it(butfor):
    curl, shown = program("curl", "apt-get install curl"), logs.impressions(400)
    butfor.file(logs.catalogue(), "items.csv")
    butfor.file(shown.with_columns(propensity=1 / 30), "shown.csv")
    types = pl.when(pl.col("reward") == 1).then(pl.lit("purchase")).otherwise(pl.lit("view"))
    times = now() - np.linspace(20 * DAY, 0, len(shown)).astype(int)
    events = shown.select("item_id", user_id=pl.int_range(pl.len()) // 2, type=types, timestamp=times)
    butfor.file(events, "events.csv")
    butfor.file("anonymous_id,user_id\ncookie,0\n", "links.csv")
    butfor.file("item_id,position,probability\ni1,1,1\n", "policy.csv")
    for name in "ab":
        np.save(butfor.folder / f"{name}.npy", np.eye(40))

    ran = 0
    with butfor.serve(default_arm="baseline") as service:
        for page in "first-week.md", "drift.md", "lift.md", "files.md":
            for name, *arguments in commands(page):
                if name == "curl":
                    arguments[0] = arguments[0].replace("localhost:8000", service.url)
                    subprocess.run([curl, "--fail", "--silent", "--noproxy", "*", *arguments], check=True)
                elif name == "butfor" and "--every" not in arguments:
                    butfor.run(*arguments)
                    ran += 1
            butfor.call("experiment", "stop")
    assert ran > 20
