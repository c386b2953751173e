"""How a route gets the parts of its worker that it needs."""

from typing import TypeVar

from fastapi import Request

Part = TypeVar("Part")


def shared_state(*parts: object) -> dict[str, object]:
    """The lifespan state that makes these parts available to routes, each under its class."""
    return {"parts": {type(each): each for each in parts}}


def part(request: Request, kind: type[Part]) -> Part:
    """The worker's one instance of this class. FastAPI's dependencies would cost the busy routes too much."""
    found: Part = request.scope["state"]["parts"][kind]
    return found
