"""The FastAPI application, which each worker process builds for itself."""

import gc
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from random import Random
from typing import Any

import numpy as np
from fastapi import FastAPI
from starlette.types import ASGIApp

from butfor.settings import load_settings
from butfor_service.admin import experiments, health, jobs, lift, switches
from butfor_service.app.worker import running_worker
from butfor_service.browsers import docs
from butfor_service.browsers import routes as browsers
from butfor_service.console import routes as console
from butfor_service.console.shell.access import SignInMiddleware
from butfor_service.console.shell.errors import ErrorPageMiddleware, install_plain_refusals
from butfor_service.feedback import routes as feedback
from butfor_service.feedback import webhook
from butfor_service.people import routes as people
from butfor_service.placements import routes as placements
from butfor_service.recommendations import routes as recommendations
from butfor_service.records import routes as records
from butfor_service.runtime.processes import end_with_parent
from butfor_service.web import problems
from butfor_service.web.keys import KeyCheckMiddleware
from butfor_service.web.limits import BodyLimitMiddleware
from butfor_service.web.origins import PublicCorsMiddleware
from butfor_service.web.roles import OPEN_PATHS
from butfor_service.web.timing import RequestMetricsMiddleware

# So many new objects start a garbage collection. It is high, so that one seldom falls in the middle of a batch.
GC_THRESHOLD = 20_000
KEPT_BLOCK_BYTES = 24 << 20

# The modules whose routes the service has, in the order in which a request is matched against them.
_FEATURES = (
    recommendations,
    feedback,
    webhook,
    records,
    people,
    placements,
    lift,
    experiments,
    switches,
    jobs,
    browsers,
    health,
    docs,
    console,
    *console.FEATURES,
)


def create_app(seed: int | None = None) -> FastAPI:
    """Build the application with all its routes and middleware, from the settings in the environment.

    `seed` fixes the worker's random draws. With none, the operating system gives one, so that no worker or restart
    repeats another's draws.
    """
    settings = load_settings()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        end_with_parent()
        async with running_worker(settings, Random(seed)) as state:
            gc.freeze()  # what start-up made is here to stay, and need not be scanned again
            gc.set_threshold(GC_THRESHOLD)
            _keep_freed_memory()
            yield state

    app = _Application(
        title="butfor",
        summary="Recommendations with exact propensities, and honest figures on what they add.",
        version=version("butfor"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # or each request looks for OpenTelemetry
    )
    # The routes are added directly, since include_router's extra layer of matching costs a tenth of a request.
    app.router.routes[:0] = [route for feature in _FEATURES for route in feature.router.routes]
    problems.install_error_handlers(app)
    install_plain_refusals(app)
    app.add_middleware(BodyLimitMiddleware)
    app.add_middleware(SignInMiddleware)
    app.add_middleware(KeyCheckMiddleware, settings)
    app.add_middleware(PublicCorsMiddleware)
    app.add_middleware(RequestMetricsMiddleware)
    return app


def _keep_freed_memory() -> None:
    """Have the C library keep the memory of a batch's arrays for the next batch, and not fetch it anew each time.

    glibc keeps up to twice the largest block that has been freed, as mallopt(3) says. This block is never touched.
    """
    np.empty(KEPT_BLOCK_BYTES, np.uint8)


class _Application(FastAPI):
    """A FastAPI application with a complete OpenAPI document, and with pages for the console's errors."""

    def build_middleware_stack(self) -> ASGIApp:
        """Return the usual middleware, wrapped in the one that turns the console's errors into pages.

        `add_middleware` would put that inside the middleware that answers a crash.
        """
        return ErrorPageMiddleware(super().build_middleware_stack())

    def openapi(self) -> dict[str, Any]:
        """Return the OpenAPI document, adding the keys and the shape of errors, which FastAPI cannot see."""
        spec = super().openapi()
        problem = problems.Problem.model_json_schema(ref_template="#/components/schemas/{model}")
        problem_parts = problem.pop("$defs")
        spec["components"]["schemas"] |= {**problem_parts, "Problem": problem}
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        for path in spec["paths"].keys() - OPEN_PATHS:
            for operation in spec["paths"][path].values():
                operation["security"] = [{"key": []}]
        return spec
