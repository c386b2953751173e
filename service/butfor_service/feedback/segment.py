"""Turning the webhook calls of Segment and RudderStack into butfor's events.

The import layout `segment` reads files of such calls by the same rules.
"""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, RootModel, model_validator

from butfor.catalogue.catalogue import Catalogue
from butfor.layouts.event_types import NOT_DONE, SEGMENT, type_key
from butfor.log.event import is_of
from butfor.log.money import DIGITS
from butfor.settings import Settings
from butfor_service.feedback.schemas import Event
from butfor_service.web.fields import MAX_LIST, MAX_NUMBER, Id, Moment, Name, Number

_MONEY_TYPES = "purchase", "refund"
_AMOUNT_FIELDS = "price", "quantity", "subtotal", "revenue", "total", "value"


class TrackerObject(BaseModel):
    """The base of the JSON objects in a tracker's call. Unknown fields are ignored, and empty ones count as absent."""

    @model_validator(mode="before")
    @classmethod
    def _drop_empty_fields(cls, fields: object) -> object:
        if not isinstance(fields, dict):
            return fields
        return {name: value for name, value in fields.items() if value not in ("", None)}


class Product(TrackerObject):
    """One product that a call names, with its price and quantity."""

    product_id: Id | None = None
    id: Id | None = Field(default=None, description="The older name of `product_id`, in `products`")
    sku: Id | None = None
    price: Number | None = None
    quantity: Number = 1

    def item_id(self, catalogue: Catalogue) -> str | None:
        """Return the first of the product's ids that the catalogue knows, or else its first id, or None for no id.

        The ids are tried in the order `product_id`, `id`, `sku`.
        """
        ids = [id_ for id_ in (self.product_id, self.id, self.sku) if id_]
        for id_, is_known in zip(ids, catalogue.knows(ids), strict=True):
            if is_known:
                return id_
        return ids[0] if ids else None


class Properties(Product):
    """The properties of a tracked event, named as in Segment's e-commerce spec."""

    products: list[Product] = Field(default=[], max_length=MAX_LIST, fail_fast=True)
    order_id: Id | None = Field(default=None, validation_alias=AliasChoices("order_id", "orderId"))
    recommendation_id: Id | None = None
    total: Number | None = Field(default=None, validation_alias=AliasChoices("subtotal", "revenue", "total", "value"))

    def lines(self) -> list[Product]:
        """Return the listed `products`, or if there are none, the one product that these properties describe."""
        return self.products or [self.model_copy(update={"id": None})]


class Call(TrackerObject):
    """One call from a tracker, of any type.

    A `track` call about products or an order becomes events. Any call that has both ids links them.
    """

    user_id: Id | None = Field(default=None, alias="userId")
    anonymous_id: Id | None = Field(default=None, validation_alias=AliasChoices("previousId", "anonymousId"))
    event: Name | None = None
    message_id: Annotated[Id, Field(max_length=250)] | None = Field(default=None, alias="messageId")
    timestamp: Moment | None = Field(default=None, validation_alias=AliasChoices("timestamp", "originalTimestamp"))
    properties: Properties | None = None

    @model_validator(mode="before")
    @classmethod
    def _drop_unused_properties(cls, call: Any) -> Any:
        """Drop the properties that would not be stored, so that no call is refused because of one."""
        if not isinstance(call, dict):
            return call
        properties = call.get("properties")
        if not isinstance(properties, dict):
            return call | {"properties": None}
        event_key = type_key(str(call.get("event") or ""))
        if not event_key or event_key in NOT_DONE:
            return call | {"properties": None}

        used = {name: value for name, value in properties.items() if name != "id"}
        if SEGMENT.get(event_key) not in _MONEY_TYPES:
            used = _without_amounts(used)
        return call | {"properties": used}

    @model_validator(mode="after")
    def _require_an_id(self) -> "Call":
        if self.event_count and not (self.user_id or self.anonymous_id):
            raise ValueError("must have a userId or an anonymousId")
        return self

    @property
    def butfor_type(self) -> str | None:
        """The butfor type of this call's event, such as `purchase` for "Order Completed", or None if unknown."""
        return SEGMENT.get(type_key(self.event or ""))

    @property
    def event_count(self) -> int:
        """The number of events that this call becomes: one for each line that names a product or carries money."""
        if not self.properties:
            return 0
        lines = self.properties.lines()
        if self.butfor_type in _MONEY_TYPES:
            return len(lines)
        return sum(1 for line in lines if line.product_id or line.id or line.sku)

    def events(self, settings: Settings, catalogue: Catalogue) -> Iterator[Event]:
        """Yield the events that this call becomes, one for each of its products, each with its share of the money.

        The event's name is translated to butfor's type, unless the settings name it as a reward or a goal. A product
        with no id is left out, unless the call is a purchase or a refund. Where a product has several ids, one that
        `catalogue` knows is preferred.
        """
        if not (self.event and self.properties):
            return
        event_type = self.butfor_type or self.event
        if is_of(self.event, (*settings.reward_events, *settings.goal_events)):
            event_type = self.event
        is_money = self.butfor_type in _MONEY_TYPES
        lines = self.properties.lines()
        values = _line_values(lines, self.properties.total, is_refund=self.butfor_type == "refund")

        for line_number, (line, value) in enumerate(zip(lines, values, strict=True), start=1):
            item_id = line.item_id(catalogue)
            if not item_id and not is_money:
                continue
            event_id = self.message_id
            if event_id and len(lines) > 1:
                event_id += f":{line_number}"
            yield Event.model_construct(
                user_id=self.user_id,
                anonymous_id=self.anonymous_id,
                type=event_type,
                item_id=item_id,
                recommendation_id=self.properties.recommendation_id,
                value=value,
                order_id=self.properties.order_id if is_money else None,
                event_id=event_id,
                timestamp=self.timestamp,
            )


def _without_amounts(properties: dict[str, Any]) -> dict[str, Any]:
    """Return the properties without prices, quantities and totals, and likewise each of their `products`."""
    products = properties.get("products")
    if not isinstance(products, list):
        products = []
    remaining = {name: value for name, value in properties.items() if name not in _AMOUNT_FIELDS}
    remaining["products"] = [_without_amounts(product) for product in products if isinstance(product, dict)]
    return remaining


def _line_values(lines: list[Product], order_total: float | None, *, is_refund: bool) -> list[float | None]:
    """Return the money of each line of an order, which is negative for a refund and None where it is unknown.

    The lines share their order's discount in proportion. If they have no prices, they share its total equally.
    """
    amounts = [None if line.price is None else min(abs(line.price * line.quantity), MAX_NUMBER) for line in lines]
    gross = sum(amount or 0 for amount in amounts)
    if order_total is not None and not gross:
        amounts = [abs(order_total) / len(lines)] * len(lines)
    elif order_total is not None and abs(order_total) < gross:
        amounts = [amount and amount * abs(order_total) / gross for amount in amounts]

    values: list[float | None] = []
    for line, amount in zip(lines, amounts, strict=True):
        is_negative = is_refund or line.quantity < 0 or (line.price or 0) < 0
        if amount:
            values.append(round(-amount if is_negative else amount, DIGITS))
        else:
            values.append(amount)
    return values


class Batch(BaseModel):
    """Several calls, wrapped as a tracker's own batch API takes them."""

    batch: list[Call]


def _as_list(body: object) -> object:
    """Return the list of calls in a body, which may be one call, a list of them, or a `Batch`."""
    return body.get("batch", [body]) if isinstance(body, dict) else body


class Calls(
    RootModel[
        Annotated[
            list[Call],
            Field(max_length=MAX_LIST, fail_fast=True),
            BeforeValidator(_as_list, json_schema_input_type=Call | list[Call] | Batch),
        ]
    ]
):
    """The body of a webhook request: one call, an array of calls, or `{"batch": […]}`.

    If one call is invalid, all are refused.
    """

    model_config = ConfigDict(
        json_schema_extra={
            "examples": [
                {
                    "type": "track",
                    "event": "Order Completed",
                    "messageId": "m2",
                    "userId": "u1",
                    "properties": {"order_id": "77", "products": [{"product_id": "i2", "price": 19.9, "quantity": 2}]},
                }
            ]
        }
    )

    @model_validator(mode="after")
    def _check_event_count(self) -> "Calls":
        if sum(call.event_count for call in self.root) > MAX_LIST:
            raise ValueError(f"must come to at most {MAX_LIST} events")
        return self
