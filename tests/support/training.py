"""Training by hand and by a schedule."""

from butfor_trainer import schedule
from butfor_trainer.pipeline import TrainingRequest

CAUSE = "--method", "cause-prod-c"


def active(butfor):
    return [each["version"] for each in butfor.json("models", "list") if each["active"]]


def scheduled(butfor, method="cause-prod-c"):
    with butfor.opened() as (settings, database):
        return schedule.train_one_round(database, settings, TrainingRequest(method, promotion="scheduled"))
