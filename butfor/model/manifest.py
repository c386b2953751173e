"""What a model version says about itself."""

from typing import Any, Literal, Self

import orjson
from pydantic import BaseModel

from butfor.errors import ButforError
from butfor.settings import RewardRule

FORMAT = 1


class Effort(BaseModel):
    """What a search takes when up to `skipped` of the most promising items are not eligible."""

    skipped: int = 0
    head: int = 0  # how many of the most promising eligible items are scored exactly
    nprobe: int = 0


class IndexFacts(BaseModel):
    kind: Literal["flat", "ivf"] = "flat"
    efforts: list[Effort] = [Effort()]  # in order of `skipped`; the last holds for any more
    recall: float = 1.0  # of the top ten, measured against exact search


class Verdict(BaseModel):
    outcome: Literal["passed", "worse", "undecided"]
    reason: str


class Manifest(BaseModel):
    format: int = FORMAT
    method: str
    seed: int
    created_at: int
    watermark: int  # the log was read up to this instant
    reward: RewardRule
    calibrated: bool
    counts: dict[str, int] = {}
    hyperparameters: dict[str, float | str] = {}
    signals: dict[str, float] = {}
    metrics: dict[str, float | None] = {}
    calibration: list[dict[str, float]] = []
    uplift: list[dict[str, Any]] = []
    gate: Verdict = Verdict(outcome="undecided", reason="it was not judged")
    notes: list[str] = []
    indexes: dict[str, IndexFacts] = {}
    bins: dict[str, dict[str, list[float]]] = {}  # of numeric attributes, for users and for items
    checksums: dict[str, str] = {}  # SHA-256 by file name

    @classmethod
    def parse(cls, text: str) -> Self:
        fields = orjson.loads(text)
        if fields["format"] > FORMAT:
            raise ButforError(f"a model has format {fields['format']}, from a newer butfor: upgrade")
        return cls.model_validate(fields)
