"""What every method is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from butfor.model.manifest import Blend
from butfor.model.tables import EmbeddingTables
from butfor.organic.organic import OrganicModel
from butfor_trainer.data.dataset import Dataset, Impressions, count_across_ranks
from butfor_trainer.data.past import PastEvents
from butfor_trainer.fitting.loop import Optimiser

ENOUGH_OF_EACH = 20  # rewarded and unrewarded rows, below which a sample cannot set a level


class Progress(Protocol):
    """Is told which step is running, and how far it has come."""

    def __call__(self, step: str, done: int | None = None, total: int | None = None) -> None: ...


@dataclass(frozen=True)
class Options:
    """How to train, whatever the method."""

    seed: int = 0
    tie: Literal["l1", "l2"] = "l1"
    optimiser: Optimiser = "adam"
    progress: Progress = lambda step, done=None, total=None: None
    most_fits: int | None = None  # for choosing penalties, if fewer than the usual budget


@dataclass(frozen=True)
class Task:
    """The data to fit, and how."""

    dataset: Dataset
    options: Options = field(default_factory=Options)
    validation: Impressions | None = None  # guides choices, and is never fitted
    past: PastEvents | None = None  # without it, there is no organic model


@dataclass
class Fitted:
    """A method's scorers by name, and what the manifest is to say of them."""

    scorers: dict[str, EmbeddingTables]
    calibrated: bool
    hyperparameters: dict[str, float | str] = field(default_factory=dict)
    signals: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    organic: OrganicModel | None = None
    blends: dict[str, Blend] = field(default_factory=dict)  # by scorer, where there is an organic model


def is_enough(rows: Impressions) -> bool:
    """Whether all ranks' rows together can set a level. It is an all-reduce."""
    return min(count_across_ranks(rows.reward), count_across_ranks(~rows.reward)) >= ENOUGH_OF_EACH


def uncalibrated_note(uniform: Impressions) -> str:
    """Tells the user why the model is not calibrated. It is an all-reduce."""
    return (
        "The model is uncalibrated: its scores rank items, but are not probabilities under uniform "
        f"exposure. That takes uniform impressions, at least {ENOUGH_OF_EACH} rewarded and "
        f"{ENOUGH_OF_EACH} not, and it had {count_across_ranks(uniform):,} with {count_across_ranks(uniform.reward):,} "
        "rewarded. `butfor serve` collects them."
    )
