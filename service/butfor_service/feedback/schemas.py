"""Events, as a shop reports them."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from butfor_service.web.fields import MAX_LIST, Id, Identified, Name, Number, Strict


def _written_out(moment: object) -> object:
    if not (isinstance(moment, str) and moment[4:5] == "-"):  # pydantic would take 20260105 for seconds
        raise ValueError("must be in RFC 3339, such as 2026-01-05T10:00:00Z")
    return moment


def _plausible(moment: datetime) -> datetime:
    if not 1970 <= moment.year <= 2200:
        raise ValueError("must be between the years 1970 and 2200")
    return moment


Moment = Annotated[datetime, BeforeValidator(_written_out), AfterValidator(_plausible)]


class Event(Identified):
    """Something that a user did, with or without a recommendation."""

    type: Name = Field(description="`click`, `purchase`, `rendered` or any other")
    item_id: Id | None = None
    recommendation_id: Id | None = None
    value: Number | None = Field(default=None, description="The line's total; below 0, a refund")
    order_id: Id | None = None
    event_id: Id | None = Field(default=None, description="It counts once however often it is sent")
    timestamp: Moment | None = Field(default=None, description="The time of arrival by default; UTC if it has no zone")


class Feedback(Strict):
    """Any users' events. One bad event refuses them all."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {"events": [{"user_id": "u1", "type": "click", "item_id": "i2"}]},
                {
                    "events": [
                        {
                            "user_id": "u1",
                            "type": "purchase",
                            "item_id": "i2",
                            "value": 39.8,
                            "order_id": "77",
                            "event_id": "77-line-1",
                        }
                    ]
                },
            ]
        }
    )

    events: list[Event] = Field(max_length=MAX_LIST, fail_fast=True)


class Accepted(BaseModel):
    """How many events are now durable, repeats included."""

    accepted: int
