"""Field types that admit nothing which could harm a shared commit."""

from datetime import datetime
from itertools import islice
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from butfor.catalogue.attributes import Scalar
from butfor.ids import MAX_ID_LENGTH

MAX_LIST = 10_000
MAX_NUMBER = 1e15
MAX_TEXT = 2048
MAX_MEMBERS = 1000
MAX_FIELDS = 100  # far more than any body has


class Strict(BaseModel):
    """A body in which an unknown field is an error."""

    model_config = ConfigDict(extra="forbid", json_schema_mode_override="validation")  # shown as it was sent

    @model_validator(mode="before")
    @classmethod
    def _few_fields(cls, fields: object) -> object:
        """pydantic would make an error of each of a million unknown fields. The first are enough to refuse it for."""
        if isinstance(fields, dict) and len(fields) > MAX_FIELDS:
            return dict(islice(fields.items(), MAX_FIELDS))
        return fields


def at_most(count: int, fault: str = "") -> BeforeValidator:
    """For a dict. pydantic's `max_length` counts its entries only once it has validated them all."""

    def check(entries: object) -> object:
        if isinstance(entries, dict) and len(entries) > count:
            raise ValueError(fault or f"must have at most {count} entries")
        return entries

    return BeforeValidator(check)


def _digits(value: object) -> object:
    return str(value) if type(value) is int else value


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _scalar(value: object) -> Scalar:
    if isinstance(value, str):
        if len(value) > MAX_TEXT:
            raise ValueError(f"must be at most {MAX_TEXT} characters")
        if not value.isascii() and value != value.encode(errors="replace").decode():
            raise ValueError("must not hold a lone surrogate")
        return _without_nul(value)
    if not isinstance(value, int | float):
        raise ValueError("must be a string, a number or a boolean")
    if not -MAX_NUMBER <= value <= MAX_NUMBER:
        raise ValueError(f"must be a finite number within ±{MAX_NUMBER:.0e}")
    return value


def _values(value: object) -> Scalar | list[Scalar]:
    if not isinstance(value, list):
        return _scalar(value)
    if len(value) > MAX_MEMBERS:
        raise ValueError(f"must have at most {MAX_MEMBERS} members")
    return [_scalar(member) for member in value]


def _written_out(moment: object) -> object:
    if not (isinstance(moment, str) and moment[4:5] == "-"):  # pydantic would take 20260105 for seconds
        raise ValueError("must be in RFC 3339, such as 2026-01-05T10:00:00Z")
    return moment


def _plausible(moment: datetime) -> datetime:
    if not 1970 <= moment.year <= 2200:
        raise ValueError("must be between the years 1970 and 2200")
    return moment


# pydantic itself refuses a lone surrogate in a constrained string.
Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH), AfterValidator(_without_nul)]
Id = Annotated[Name, BeforeValidator(_digits, json_schema_input_type=Name | int)]
IdList = Annotated[list[Id], Field(max_length=MAX_LIST, fail_fast=True)]
Number = Annotated[float, Field(allow_inf_nan=False, ge=-MAX_NUMBER, le=MAX_NUMBER)]
Value = Annotated[Any, PlainValidator(_scalar, json_schema_input_type=Scalar)]
Values = Annotated[Any, PlainValidator(_values, json_schema_input_type=Scalar | list[Scalar])]
Moment = Annotated[datetime, BeforeValidator(_written_out), AfterValidator(_plausible)]
Token = Annotated[Name | None, Field(exclude=True)]  # so that it is never logged


class Identified(Strict):
    """A body that says who it is about. With both ids, it links them."""

    anonymous_id: Id | None = Field(default=None, description="A cookie or a device, beside `user_id` or in its place")
    user_id: Id | None = Field(default=None, validate_default=True, description="Needed if there is no `anonymous_id`")
    user_token: Token = Field(default=None, description="With the public key, what proves the `user_id`")

    @field_validator("user_id")
    @classmethod
    def _one_is_needed(cls, user_id: str | None, known: ValidationInfo) -> str | None:
        if user_id is None and known.data.get("anonymous_id", "at fault itself") is None:
            raise ValueError("Field required, unless anonymous_id is sent")
        return user_id

    @property
    def sent_id(self) -> str:
        """The one that says who it is."""
        return self.user_id or self.anonymous_id or ""

    @property
    def link(self) -> tuple[str, str] | None:
        """The anonymous id and the user's, if there are two."""
        if self.anonymous_id and self.user_id and self.anonymous_id != self.user_id:
            return self.anonymous_id, self.user_id
        return None
