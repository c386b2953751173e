"""A request for recommendations, and its answer."""

from typing import Annotated, Any

import orjson
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from butfor.policy.query import DEFAULT_K, MAX_BASKET, MAX_K
from butfor.policy.ranker import RankerName, ReasonKind
from butfor.settings import Arm, Mode, Objective
from butfor_service.web.fields import Id, Identified, IdList, Name, Number, Strict, Value, Values

MAX_CONTEXT = 2048
MAX_CONDITIONS = 50


class Condition(Strict):
    """Everything that is given must hold."""

    any: Values = None
    not_: Values = Field(default=None, alias="not")
    gte: Number | None = None
    gt: Number | None = None
    lte: Number | None = None
    lt: Number | None = None


def _spelt_out(condition: object) -> object:
    return condition if isinstance(condition, dict) else {"any": condition}


def _small(context: dict[str, Any]) -> dict[str, Any]:
    if len(orjson.dumps(context)) > MAX_CONTEXT:
        raise ValueError(f"must be at most {MAX_CONTEXT >> 10} KiB as JSON")
    return context


Context = Annotated[dict[Name, Value | None], AfterValidator(_small)]
Filter = Annotated[
    dict[Name, Annotated[Condition, BeforeValidator(_spelt_out, json_schema_input_type=Condition | Values)]],
    Field(max_length=MAX_CONDITIONS),
]


class RecommendationRequest(Identified):
    """Who a list is for, and which items it may hold."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"user_id": "u1", "k": 5, "placement": "home"},
                {"user_id": "u1", "filter": {"price": {"lte": 50}}, "exclude_seen": ["purchase"]},
            ]
        }
    )

    k: int = Field(default=DEFAULT_K, ge=1, le=MAX_K, strict=True)
    placement: Name | None = Field(default=None, description="Where the list appears; logged")
    context: Context | None = Field(default=None, description="Flat, at most 2 KiB; logged")
    candidates: IdList | None = Field(default=None, description="Choose among these only")
    exclude: IdList | None = None
    exclude_seen: Annotated[list[Name], Field(max_length=100)] | None = Field(
        default=None, description="Leave out items on which the user has an event of these types"
    )
    only_seen: Annotated[list[Name], Field(min_length=1, max_length=100)] | None = Field(
        default=None, description="Choose only among items on which the user has an event of these types"
    )
    basket: Annotated[list[Id], Field(max_length=MAX_BASKET, fail_fast=True)] | None = Field(
        default=None, description="Items in the cart or on the page: the newest history, and left out of the list"
    )
    filter: Filter | None = Field(default=None, description="Conditions on items' attributes")
    similar_to: Id | None = Field(default=None, description="Rank by likeness to this item")
    baseline: IdList | None = Field(default=None, description="The old recommender's list")
    objective: Objective | None = Field(default=None, description="BUTFOR_OBJECTIVE by default")
    explain: bool = False
    explore: bool = Field(default=True, description="If false, the ranked list as it is, with propensities of 1")
    test: bool = Field(default=False, description="If true, nothing is logged and nobody is enrolled")


class ItemReason(BaseModel):
    """Why an item is in the list."""

    kind: ReasonKind
    item_id: str | None = Field(description="The item of the history that led here, if one did")


class Item(BaseModel):
    """One item at one position of a list."""

    item_id: str
    position: int
    score: float | None = Field(description="The objective's value; null where no model ranked")
    propensity: float = Field(description="The exact chance of this item at this position")
    explored: bool
    outcome: float | None = Field(default=None, description="With `explain`, as are those below")
    exposure_shift: float | None = None
    organic: float | None = None
    ite: float | None = None
    reason: ItemReason | None = None


class Recommendation(BaseModel):
    """An ordered list, possibly empty, and how it was made."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "recommendation_id": "0194f3c1a2b07d5e9c41f6a8b3d2e7f0",
                    "arm": "model",
                    "ranker": "model",
                    "model_version": 3,
                    "objective": "outcome",
                    "calibrated": True,
                    "eligible": 300,
                    "items": [{"item_id": "i2", "position": 1, "score": 0.31, "propensity": 0.9, "explored": False}],
                }
            ]
        }
    )

    recommendation_id: str
    arm: Arm
    variant: str | None = Field(default=None, description="The experiment's variant that ranked it, if one did")
    ranker: RankerName | None
    model_version: int | None
    objective: Objective = Field(description="The one really used")
    calibrated: bool
    eligible: int
    items: list[Item]
    note: str | None = Field(default=None, description="Why the objective is not the one asked for")


class LoggedRecommendation(Recommendation):
    """A recommendation as the log has it, with its request."""

    timestamp: str
    user_id: str = Field(description="The anonymous id, if that alone was sent")
    placement: str | None
    request: dict[str, Any]
    experiment: str | None
    epsilon: float
    mode: Mode
    catalogue_revision: int
