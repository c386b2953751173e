"""One shape for every error: RFC 9457."""

import json
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from butfor.errors import ButforError, InvalidError, NotFoundError, UnavailableError

MEDIA_TYPE = "application/problem+json"
SHOWN_FAULTS = 10


class Fault(BaseModel):
    """What is wrong with one field."""

    field: str
    message: str


class Problem(BaseModel):
    """An error, as RFC 9457 has it."""

    type: str
    title: str
    status: int
    detail: str
    errors: list[Fault] = []


class FieldError(Exception):
    """Refuses a request for a field that is sound in itself, but not with its placement or its key."""

    def __init__(self, status: int, field: str, message: str) -> None:
        self.status, self.fault = status, Fault(field=field, message=message)


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """A route's `responses`, for these statuses of error."""
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    return {s: {"description": HTTPStatus(s).phrase, "content": content} for s in statuses}


USUAL = documented(400, 401, 403, 422, 503)


def problem(status: int, detail: str, headers: Any = None, **more: object) -> Response:
    """An error's response."""
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status}
    headers = {"Retry-After": "1"} if status in (429, 503) else headers
    # The standard library escapes what is not ASCII, even a lone surrogate in a field's name.
    return Response(json.dumps(body | {"detail": detail} | more), status, headers, MEDIA_TYPE)


def install(app: FastAPI) -> None:
    """Make every error of the application a problem."""

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        return refusal(422, faults_in(error.errors(), skipped=1))

    @app.exception_handler(FieldError)
    async def refused_for_a_field(_: Request, error: FieldError) -> Response:
        return refusal(error.status, [error.fault])

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(ButforError)
    async def failed(_: Request, error: ButforError) -> Response:
        return problem({NotFoundError: 404, InvalidError: 422, UnavailableError: 503}.get(type(error), 409), str(error))

    @app.exception_handler(Exception)
    async def crashed(_: Request, __: Exception) -> Response:
        return problem(500, "an unexpected error, which is in the service's log")


def faults_in(errors: Sequence[Any], skipped: int = 0) -> list[Fault]:
    """The first of pydantic's errors. So many steps at the start of each one's location are `skipped`."""
    return [_fault(error, skipped) for error in errors[:SHOWN_FAULTS]]


def _fault(error: dict[str, Any], skipped: int) -> Fault:
    if error["type"] == "json_invalid":
        return Fault(field="body", message=f"not JSON: {error['ctx']['error']}")
    if isinstance(error.get("input"), bytes):
        return Fault(field="body", message="send JSON, with Content-Type: application/json")
    steps = (f"[{step}]" if isinstance(step, int) else f".{step[:256]}" for step in error["loc"][skipped:])
    field = "".join(steps).removeprefix(".") or "body"
    return Fault.model_construct(field=field, message=error["msg"].removeprefix("Value error, "))


def refusal(status: int, faults: Sequence[Fault]) -> Response:
    """An error's response that names these fields."""
    detail = "; ".join(f"{each.field}: {each.message}" for each in faults)
    return problem(status, detail, errors=list(map(vars, faults)))
