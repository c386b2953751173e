"""The FastAPI application, which each worker process builds for itself."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from random import Random
from typing import Any

from fastapi import FastAPI
from starlette.types import ASGIApp

from butfor.settings import load_settings
from butfor_service.admin import experiments, health, lift, switches
from butfor_service.app.worker import running
from butfor_service.browsers import docs
from butfor_service.browsers import routes as browsers
from butfor_service.console import routes as console
from butfor_service.console.shell.access import RequireSignIn
from butfor_service.console.shell.errors import ErrorPages
from butfor_service.feedback import routes as feedback
from butfor_service.people import routes as people
from butfor_service.placements import routes as placements
from butfor_service.recommendations import routes as recommendations
from butfor_service.records import routes as records
from butfor_service.runtime.processes import end_with_parent
from butfor_service.web import problems
from butfor_service.web.keys import OPEN, RequireKeys
from butfor_service.web.limits import Limits
from butfor_service.web.origins import AllowOrigins
from butfor_service.web.timing import Timing


def create_app(seed: int | None = None) -> FastAPI:
    """With no `seed`, the operating system gives one, so that no worker or restart repeats another's draws."""
    settings = load_settings()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        end_with_parent()
        async with running(settings, Random(seed)) as state:
            gc.freeze()  # what start-up made is here to stay, and need not be scanned again
            gc.set_threshold(20_000)  # nor a batch's objects, in the middle of it
            yield state

    app = _Api(
        title="butfor",
        summary="Recommendations with exact propensities, and honest figures on what they add.",
        version=version("butfor"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
    )
    # Not include_router, whose extra layer of matching costs a tenth of a request.
    features = (
        recommendations,
        feedback,
        records,
        people,
        placements,
        lift,
        experiments,
        switches,
        browsers,
        health,
        docs,
        console,
        *console.FEATURES,
    )
    app.router.routes[:0] = [route for feature in features for route in feature.router.routes]
    problems.install(app)
    app.add_middleware(Limits)
    app.add_middleware(RequireSignIn)
    app.add_middleware(RequireKeys, settings)
    if settings.allowed_origins:
        app.add_middleware(AllowOrigins, settings.allowed_origins)
    app.add_middleware(Timing)
    return app


class _Api(FastAPI):
    """FastAPI, with an OpenAPI document that is whole, and pages for the console's errors."""

    def build_middleware_stack(self) -> ASGIApp:
        """`add_middleware` would put it inside the one that answers a crash."""
        return ErrorPages(super().build_middleware_stack())

    def openapi(self) -> dict[str, Any]:
        """With the keys and the error shape, which FastAPI cannot see in middleware."""
        spec = super().openapi()
        problem = problems.Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        spec["components"]["schemas"] |= {**problem.pop("$defs"), "Problem": problem}
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path in spec["paths"].keys() - OPEN:
            for operation in spec["paths"][path].values():
                operation["security"] = [{"key": []}]
        return spec
