"""Every method under its name."""

from butfor.errors import ButforError
from butfor_trainer.data.log import count
from butfor_trainer.methods.auto import fit_auto
from butfor_trainer.methods.factorisation import fit_recipe
from butfor_trainer.methods.recipes import CAUSE, RECIPES
from butfor_trainer.methods.task import Fitted, Task

SERVABLE = ("auto", *CAUSE)
METHODS = ("auto", *RECIPES)


def fit(method: str, task: Task) -> Fitted:
    if not count(task.log.liked):
        raise ButforError(
            f"none of the {count(task.log.impressions):,} impressions to learn from is rewarded: "
            "check --positive-from and BUTFOR_REWARD_EVENTS"
        )
    return fit_auto(task) if method == "auto" else fit_recipe(RECIPES[method], task)
