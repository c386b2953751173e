"""Routes for load balancers and Prometheus."""

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from butfor_service.gauges import Gauges
from butfor_service.web.problems import UnavailableError, documented
from butfor_service.worker import worker_of

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """The process is running."""
    return {"status": "ok"}


@router.get("/readyz", responses=documented(503))
async def ready(request: Request) -> dict[str, str | int | None]:
    """Able to answer and log, even with no model, no Redis, or only the spool to log to."""
    worker = worker_of(request)
    if not worker.journal.writable:
        raise UnavailableError("neither the database nor the spool can be written")
    ranker = worker.live.stock.ranker
    return {
        "status": "ready",
        "logging_to": "database" if worker.link.writable else "spool",
        "items": len(worker.live.stock.rules.everything.slots),
        "model_version": ranker.model.version if ranker else None,
    }


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def scrape(request: Request) -> Response:
    """Counters summed over all workers, and gauges that never wait for the database."""
    registry = CollectorRegistry()
    MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    registry.register(Gauges(worker_of(request)))
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)
