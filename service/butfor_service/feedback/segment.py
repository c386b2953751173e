"""Segment's and RudderStack's webhook calls, as events. The layout `segment` reads files of them by the same rules."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field, RootModel, model_validator

from butfor.catalogue.catalogue import Catalogue
from butfor.layouts.event_types import NOT_DONE, SEGMENT, type_key
from butfor.log.event import is_of
from butfor.log.history import DIGITS
from butfor.settings import Settings
from butfor_service.feedback.schemas import Event
from butfor_service.web.fields import MAX_LIST, MAX_NUMBER, Id, Moment, Name, Number

_MONEY = "purchase", "refund"
_AMOUNTS = "price", "quantity", "subtotal", "revenue", "total", "value"


class Sent(BaseModel):
    """Part of a call. Its other fields are passed over, and an empty one is none."""

    @model_validator(mode="before")
    @classmethod
    def _less_empty(cls, fields: object) -> object:
        return {k: v for k, v in fields.items() if v not in ("", None)} if isinstance(fields, dict) else fields


class Product(Sent):
    """One of a call's products."""

    product_id: Id | None = None
    id: Id | None = Field(default=None, description="The older name of `product_id`, in `products`")
    sku: Id | None = None
    price: Number | None = None
    quantity: Number = 1

    def item_id(self, catalogue: Catalogue) -> str | None:
        """The first of its ids that the catalogue knows, or else the first."""
        ids = [id_ for id_ in (self.product_id, self.id, self.sku) if id_]
        known = (id_ for id_, is_known in zip(ids, catalogue.knows(ids), strict=True) if is_known)
        return next(known, ids[0]) if ids else None


class Properties(Product):
    """Of an event by the e-commerce spec."""

    products: list[Product] = Field(default=[], max_length=MAX_LIST, fail_fast=True)
    order_id: Id | None = Field(default=None, validation_alias=AliasChoices("order_id", "orderId"))
    recommendation_id: Id | None = None
    total: Number | None = Field(default=None, validation_alias=AliasChoices("subtotal", "revenue", "total", "value"))

    def lines(self) -> list[Product]:
        """Its products, or the one that it names itself."""
        return self.products or [self.model_copy(update={"id": None})]


class Call(Sent):
    """Any call. A `track` of a product or an order is an event, and whatever has both ids links them."""

    user_id: Id | None = Field(default=None, alias="userId")
    anonymous_id: Id | None = Field(default=None, validation_alias=AliasChoices("previousId", "anonymousId"))
    event: Name | None = None
    message_id: Annotated[Id, Field(max_length=250)] | None = Field(default=None, alias="messageId")
    timestamp: Moment | None = Field(default=None, validation_alias=AliasChoices("timestamp", "originalTimestamp"))
    properties: Properties | None = None

    @model_validator(mode="before")
    @classmethod
    def _only_what_is_used(cls, call: Any) -> Any:
        """So that no call is refused for a property that would not be stored."""
        if not isinstance(call, dict) or not isinstance(sent := call.get("properties"), dict):
            return call | {"properties": None} if isinstance(call, dict) else call
        name = type_key(str(call.get("event") or ""))
        if not name or name in NOT_DONE:
            return call | {"properties": None}
        used = {key: value for key, value in sent.items() if key != "id"}
        return call | {"properties": used if SEGMENT.get(name) in _MONEY else _unpriced(used)}

    @model_validator(mode="after")
    def _says_who(self) -> "Call":
        if self.size and not (self.user_id or self.anonymous_id):
            raise ValueError("must have a userId or an anonymousId")
        return self

    @property
    def meant_type(self) -> str | None:
        """butfor's word for its event, if there is one."""
        return SEGMENT.get(type_key(self.event or ""))

    @property
    def size(self) -> int:
        """How many events it is."""
        lines = self.properties.lines() if self.properties else []
        return sum(self.meant_type in _MONEY or bool(each.product_id or each.id or each.sku) for each in lines)

    def events(self, settings: Settings, catalogue: Catalogue) -> Iterator[Event]:
        """One for each product. A type that the settings name stays as it was sent."""
        if not (self.event and self.properties):
            return
        is_named = is_of(self.event, (*settings.reward_events, *settings.goal_events))
        is_money, lines = self.meant_type in _MONEY, self.properties.lines()
        values = _values(lines, self.properties.total, -1 if self.meant_type == "refund" else 1)
        for number, (line, value) in enumerate(zip(lines, values, strict=True), 1):
            if (item_id := line.item_id(catalogue)) or is_money:
                yield Event.model_construct(
                    user_id=self.user_id,
                    anonymous_id=self.anonymous_id,
                    type=self.event if is_named else self.meant_type or self.event,
                    item_id=item_id,
                    recommendation_id=self.properties.recommendation_id,
                    value=value,
                    order_id=self.properties.order_id if is_money else None,
                    event_id=self.message_id and self.message_id + f":{number}" * (len(lines) > 1),
                    timestamp=self.timestamp,
                )


def _unpriced(properties: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in properties.items() if key not in (*_AMOUNTS, "products")}
    products = properties.get("products")
    listed = products if isinstance(products, list) else []
    return kept | {"products": [_unpriced(each) for each in listed if isinstance(each, dict)]}


def _values(lines: list[Product], total: float | None, sign: int) -> list[float | None]:
    """Lines share their order's discount in proportion, and if they have no prices, its total."""
    values = [None if line.price is None else min(abs(line.price * line.quantity), MAX_NUMBER) for line in lines]
    gross = sum(value or 0 for value in values)
    if total is not None and not gross:
        values = [abs(total) / len(lines)] * len(lines)
    elif total is not None and abs(total) < gross:
        values = [value and value * abs(total) / gross for value in values]
    signs = (-1 if line.quantity < 0 or (line.price or 0) < 0 else sign for line in lines)
    return [value and round(each * value, DIGITS) for each, value in zip(signs, values, strict=True)]


class Batch(BaseModel):
    """Calls, as a tracker's own API takes them."""

    batch: list[Call]


def _as_list(body: object) -> object:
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
    """One call, an array of them, or `{"batch": […]}`. One bad call refuses them all."""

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
    def _within_the_limit(self) -> "Calls":
        if sum(call.size for call in self.root) > MAX_LIST:
            raise ValueError(f"must come to at most {MAX_LIST} events")
        return self
