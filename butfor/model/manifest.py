"""What a model version says about itself."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
import orjson
from pydantic import BaseModel, ConfigDict, Field

from butfor.arrays import Floats
from butfor.errors import ButforError
from butfor.organic.organic import OrganicFacts
from butfor.reports.quality import CalibrationBin, Metrics, UpliftDecile, Verdict
from butfor.settings import RewardRule

FORMAT = 2  # 1 had no organic model, and never followed whole histories


class SearchEffort(BaseModel):
    """What a search takes when up to `skipped` of the most promising items are not eligible."""

    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    skipped: int = 0
    exact: int = Field(default=0, alias="head")  # how many of the most promising eligible items are scored exactly
    nprobe: int = 0


class IndexFacts(BaseModel):
    """How an index is to be searched, and the recall that this gave."""

    kind: Literal["flat", "ivf"] = "flat"
    efforts: list[SearchEffort] = [SearchEffort()]  # in order of `skipped`; the last holds for any more
    recall: float = 1.0  # of the top ten, measured against exact search


class Blend(BaseModel):
    """How a scorer's logit is made from its inner product and the signals of a history."""

    vectors: bool = True  # if not, they give only each user's level, and the organic order is served as it is
    signals: dict[str, float] = {}  # by the names of HISTORY_SIGNALS
    intercept: float = 0.0

    def of(self, signals: Mapping[str, Floats]) -> Floats:
        """The history's part of the logit."""
        weighted = (weight * signals[name].astype(np.float64) for name, weight in self.signals.items())
        return np.asarray(sum(weighted, self.intercept))


class Manifest(BaseModel):
    """How a version was trained, how good it was found to be, and which files it has."""

    format: int = FORMAT
    method: str
    seed: int
    created_at: int
    watermark: int  # the log was read up to this instant
    reward: RewardRule
    calibrated: bool
    validation: str | None = None  # a digest of the pairs that --validation held out in place of the gate's
    follows_history: bool = False  # every event moves a list, and not only a reward since the watermark
    organic: OrganicFacts | None = None
    blends: dict[str, Blend] = {}  # by scorer, where there is an organic model
    counts: dict[str, int] = {}
    hyperparameters: dict[str, float | str] = {}
    signals: dict[str, float] = {}
    metrics: Metrics = Metrics()
    calibration: list[CalibrationBin] = []
    uplift: list[UpliftDecile] = []
    gate: Verdict = Verdict(outcome="undecided", reason="it was not judged")
    notes: list[str] = []
    indexes: dict[str, IndexFacts] = {}
    bins: dict[str, dict[str, list[float]]] = {}  # of numeric attributes, for users and for items
    checksums: dict[str, str] = {}  # SHA-256 by file name

    @property
    def incremental(self) -> bool:
        """Whether it models the incremental objectives, which have an index of their own."""
        return len(self.indexes) > 1

    @classmethod
    def parse(cls, text: str) -> Self:
        """From its JSON. One of a newer format is refused."""
        fields = orjson.loads(text)
        if fields["format"] > FORMAT:
            raise ButforError(f"a model has format {fields['format']}, from a newer butfor: upgrade")
        return cls.model_validate(fields)
