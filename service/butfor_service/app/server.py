"""`butfor serve`: the checks before starting, then the workers and the reporter."""

import ipaddress
import multiprocessing
import os
import shutil
import signal
import socket
import sys
import tempfile
from functools import partial

import uvicorn

from butfor.database.database import Database
from butfor.errors import ButforError
from butfor.settings import Settings
from butfor_service.journal import spool
from butfor_service.runtime.processes import LOGGING

DRAIN_SECONDS = 20  # that SIGTERM leaves for requests in flight
_APPLICATION = "butfor_service.app.application:create_app"


def serve(settings: Settings, host: str, port: int, workers: int, seed: int | None = None) -> None:
    """Serve until told to stop. A `seed` fixes the draws of a single worker, for a demo that repeats."""
    check_address(settings, host, port)
    # One thread each: the workers are the parallelism. FAISS reads this when it is imported.
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        os.environ.setdefault(name, "1")
    counters = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="butfor-metrics-")
    # uvicorn drains, then raises the signal again; this turns it into an orderly exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    # Spawned, as uvicorn's workers are: FAISS can hang in a process forked after it was used.
    reporter = multiprocessing.get_context("spawn").Process(target=_report, daemon=True)
    try:
        _check_dependencies(settings)
        reporter.start()
        uvicorn.run(
            _APPLICATION if seed is None else partial(_seeded_application, seed),
            factory=True,
            host=host,
            port=port,
            workers=workers,
            log_config=LOGGING,
            access_log=False,
            proxy_headers=bool(settings.trusted_proxies),
            forwarded_allow_ips=list(map(str, settings.trusted_proxies)),
            server_header=False,
            ws="none",
            timeout_graceful_shutdown=DRAIN_SECONDS,
            timeout_worker_healthcheck=30,
        )
    finally:
        shutil.rmtree(counters, ignore_errors=True)


def _seeded_application(seed: int) -> object:
    from butfor_service.app.application import create_app

    return create_app(seed)


def _report() -> None:
    os.nice(10)  # before its imports, which would else slow the workers' start
    from butfor_service.runtime import reporter

    reporter.run()


def check_address(settings: Settings, host: str, port: int) -> None:
    """Refuse an address that is taken, or that would open a service with no keys to other machines."""
    try:
        found = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)
        local = all(ipaddress.ip_address(each[4][0]).is_loopback for each in found)
        if not (local or settings.api_key or settings.admin_key):
            raise ButforError(
                f"{host} is not a loopback address, and with no keys anyone could use the service: "
                "set BUTFOR_API_KEY and BUTFOR_ADMIN_KEY"
            )
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise ButforError(f"cannot listen on {host}:{port}: {error.strerror}") from None


def _check_dependencies(settings: Settings) -> None:
    """A mistake in the settings should be one message now, not a traceback in each worker."""
    from butfor.model.store import ModelStore
    from butfor_service.history import cache

    Database.open(settings).close()
    ModelStore(settings)
    spool.prepare(settings.home)
    if settings.redis_url:
        cache.connection_pool(settings.redis_url.get_secret_value())
