"""What every method is given, and what it gives back."""

from dataclasses import dataclass, field
from typing import Literal, Protocol

from butfor.model.scorer import Scorer
from butfor_trainer.data.log import Impressions, Log, count
from butfor_trainer.fitting.loop import Optimiser

ENOUGH_OF_EACH = 20  # rewarded and unrewarded rows, below which a sample cannot set a level


class Progress(Protocol):
    def __call__(self, step: str, done: int | None = None, total: int | None = None) -> None: ...


@dataclass(frozen=True)
class Options:
    seed: int = 0
    tie: Literal["l1", "l2"] = "l1"
    optimiser: Optimiser = "adam"
    progress: Progress = lambda step, done=None, total=None: None
    most_fits: int | None = None  # for choosing penalties, if fewer than the usual budget


@dataclass(frozen=True)
class Task:
    log: Log
    options: Options = field(default_factory=Options)
    validation: Impressions | None = None  # guides choices, and is never fitted


@dataclass
class Fitted:
    scorers: dict[str, Scorer]
    calibrated: bool
    hyperparameters: dict[str, float | str] = field(default_factory=dict)
    signals: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def is_enough(rows: Impressions) -> bool:
    return min(count(rows.reward), count(~rows.reward)) >= ENOUGH_OF_EACH


def uncalibrated_note(uniform: Impressions) -> str:
    return (
        "The model is uncalibrated: its scores rank items, but are not probabilities under uniform "
        f"exposure. That takes uniform impressions, at least {ENOUGH_OF_EACH} rewarded and "
        f"{ENOUGH_OF_EACH} not, and it had {count(uniform):,} with {count(uniform.reward):,} "
        "rewarded. `butfor serve` collects them."
    )
