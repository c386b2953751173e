"""The bodies of the calls that add or change items and users.

A field that is left out keeps its value, and null removes an attribute.
"""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from butfor_service.web.fields import MAX_LIST, Id, Name, Number, StrictBody, Values, at_most

MAX_ATTRIBUTES = 200
MAX_ALIASES = 2048  # as many variants as a Shopify product may have


def _require_trimmed(name: str) -> str:
    if name != name.strip():  # no file's header could carry it
        raise ValueError("must not start or end with a space")
    return name


Attributes = Annotated[
    dict[Annotated[Name, AfterValidator(_require_trimmed)], Values | None],
    Field(max_length=MAX_ATTRIBUTES),
    at_most(MAX_ATTRIBUTES),
]


class ItemChange(StrictBody):
    """A change to one item."""

    item_id: Id
    available: bool = Field(default=True, description="A new item is available by default")
    value: Number | None = Field(default=None, description="What a sale is worth, such as its margin")
    blocked: bool = Field(default=False, description="If true it is never eligible, whatever later feeds say of stock")
    alias_ids: Annotated[list[Id], Field(max_length=MAX_ALIASES, fail_fast=True)] | None = Field(
        default=None, description="All its other ids, such as its sizes' SKUs; each means the item wherever it is sent"
    )
    attributes: Attributes = Field(default_factory=dict)


class ItemChanges(StrictBody):
    """Changes to the catalogue's items, which are applied in order."""

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "items": [
                        {"item_id": "i2", "value": 12.5, "attributes": {"brand": "acme", "tags": ["sale"]}},
                        {"item_id": "i9", "available": False},
                    ]
                }
            ]
        }
    )

    items: list[ItemChange] = Field(max_length=MAX_LIST, fail_fast=True)


class UserChange(StrictBody):
    """A change to one user's attributes."""

    user_id: Id
    attributes: Attributes = Field(default_factory=dict)


class UserChanges(StrictBody):
    """Changes to users' attributes, which are applied in order."""

    model_config = ConfigDict(
        json_schema_extra={"examples": [{"users": [{"user_id": "u1", "attributes": {"country": "NL"}}]}]}
    )

    users: list[UserChange] = Field(max_length=MAX_LIST, fail_fast=True)


class Upserted(BaseModel):
    """The number of changes that were applied."""

    upserted: int
