"""Whether a shop's own traffic spoils its model: Retail's next-order NDCG, from no traffic to a million lists.

Strangers are served with default settings, and every sixth buys the first item, whatever it is. That says nothing
of anyone's taste, so quality should stay where it was. Each version is measured whether or not the gate let it pass.
The lists are made by the service's policy, in this process, and written to the log as the service writes them.

python -m benchmarks.first_day DATA [--unnamed] [LISTS…]      # --unnamed: a purchase names no recommendation
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from random import Random

from benchmarks.real_logs import install, marks
from benchmarks.reporting import show
from benchmarks.tasks import retail
from butfor.experiments.assignment import ArmAssignment
from butfor.policy.exploration import Exploration
from butfor.policy.query import Query, Shopper
from butfor.serving.rows import log_row
from butfor.times import HOUR, now
from butfor_cli.scoring import opened_model
from tests.support import logs
from tests.support.butfor import Butfor

STEPS = 2400, 24_000, 240_000, 1_000_000
AT_ONCE = 12_000


def serve_strangers(butfor, numbers, named):
    with butfor.inside(), opened_model(None) as offline, butfor.opened() as (settings, _):
        policy = replace(offline.policy, exploration=Exploration.of(settings))
    for first in range(0, len(numbers), AT_ONCE):
        at, rng, some = now() - 2 * HOUR, Random(numbers[first]), numbers[first : first + AT_ONCE]
        batches = ([Query(Shopper(f"stranger {n}"), at) for n in some[m : m + 200]] for m in range(0, len(some), 200))
        answers = [each for batch in batches for each in policy.recommend(batch, rng)]
        rows = [log_row(each, ArmAssignment("model")) | {"timestamp": at + n} for n, each in enumerate(answers)]
        sales = [
            logs.event(
                row["user_id"],
                "purchase",
                each.item_ids[0],
                row["timestamp"] + 1,
                recommendation_id=row["recommendation_id"] if named else None,
            )
            for row, each in zip(rows[::6], answers[::6], strict=True)
        ]
        logs.store(butfor, rows, sales)


def next_order_ndcg(butfor, version, questions, at):
    """Histories fade, so every version is asked at the same instant."""
    with butfor.inside(), opened_model(version) as offline:
        users = offline.users_as_of([(each.user_id, at) for each in questions])
        lists = offline.policy.recommend([Query(user, at) for user in users], Random(0))
    return marks(questions, [each.item_ids for each in lists], 10)["ndcg"]


def main(task, butfor, steps, named):
    served, figures, at = 0, [], now()
    for lists in 0, *steps:
        if lists:
            serve_strangers(butfor, range(served, lists), named)
        trained, served = butfor.json("train"), lists
        figures.append(next_order_ndcg(butfor, trained["version"], task.questions["next order"], at))
        outcome = f"promoted {trained['promoted']}: {trained['reason']}"
        print(f"{lists:,} lists: NDCG@10 {figures[-1]:.6f}, {outcome}", flush=True)
    show("the worst version / the first", min(figures) / figures[0], "≥", 1)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        chosen, data = [int(each) for each in sys.argv[2:] if each.isdigit()], retail(Path(sys.argv[1]))
        main(data, install(Butfor(scratch), data), chosen or STEPS, named="--unnamed" not in sys.argv)
