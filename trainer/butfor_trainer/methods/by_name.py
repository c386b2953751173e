"""Every method under its name."""

from threadpoolctl import threadpool_limits

from butfor.errors import ButforError
from butfor_trainer.data.dataset import count_across_ranks
from butfor_trainer.methods.auto import fit_auto
from butfor_trainer.methods.factorisation import fit_recipe
from butfor_trainer.methods.recipes import RECIPES
from butfor_trainer.methods.task import Fitted, Task

THREADED_FROM = 1_000_000  # rows; with fewer, threads spend longer waiting than working

METHODS = ("auto", *RECIPES)


def fit(method: str, task: Task) -> Fitted:
    """Fit the method of this name."""
    if not count_across_ranks(task.dataset.liked) and not count_across_ranks(~task.dataset.events.prompted):
        raise ButforError(
            f"none of the {count_across_ranks(task.dataset.impressions):,} impressions to learn from is rewarded, "
            "and users have done nothing unprompted: check --positive-from and BUTFOR_REWARD_EVENTS"
        )
    rows = count_across_ranks(task.dataset.impressions) + count_across_ranks(task.dataset.events)
    with threadpool_limits(1 if rows < THREADED_FROM else {"blas": 1}):
        return fit_auto(task) if method == "auto" else fit_recipe(RECIPES[method], task)
