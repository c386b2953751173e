"""`butfor serve`: the checks before starting, then the workers and the reporter."""

import ipaddress
import logging
import math
import multiprocessing
import os
import re
import resource
import shutil
import signal
import socket
import sys
import tempfile
import threading
from contextlib import closing, suppress
from functools import partial

import uvicorn

from butfor.database.database import FAILURES, Database, describe
from butfor.errors import ButforError, UnavailableError
from butfor.settings import Settings
from butfor.times import SECOND
from butfor_service.journal import spool
from butfor_service.runtime.processes import LOGGING

DRAIN_SECONDS = 20  # that SIGTERM leaves for requests in flight
RESTART_SECONDS = 2  # before a dead reporter is replaced
# A server that says one of these is up, and the URL is wrong. libpq gives no code for a failure to connect.
_MISTAKEN = re.compile("authentication failed|no password supplied|pg_hba.conf|does not exist")
_APPLICATION = "butfor_service.app.application:create_app"

logger = logging.getLogger(__name__)


def serve(settings: Settings, host: str, port: int, workers: int, seed: int | None = None) -> None:
    """Serve until told to stop. A `seed` fixes the draws of a single worker, for a demo that repeats."""
    check_address(settings, host, port)
    # One thread each: the workers are the parallelism. FAISS reads this when it is imported.
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS":
        os.environ.setdefault(name, "1")
    counters = os.environ["PROMETHEUS_MULTIPROC_DIR"] = tempfile.mkdtemp(prefix="butfor-metrics-")
    # uvicorn drains, then raises the signal again; this turns it into an orderly exit.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    stopped = threading.Event()
    try:
        _check_dependencies(settings)
        _allow_many_connections()
        threading.Thread(target=_keep_reporting, args=[stopped], daemon=True).start()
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
            http="butfor_service.web.connections:Connection",
            timeout_keep_alive=math.ceil(settings.keep_alive / SECOND),
            timeout_graceful_shutdown=DRAIN_SECONDS,
            timeout_worker_healthcheck=30,
        )
    finally:
        stopped.set()
        shutil.rmtree(counters, ignore_errors=True)


def _seeded_application(seed: int) -> object:
    from butfor_service.app.application import create_app

    return create_app(seed)


def _allow_many_connections() -> None:
    """The usual 1,024 open files would let that many idle callers lock out the rest."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS has a lower ceiling than it says
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _keep_reporting(until: threading.Event) -> None:
    """Run the reporter's process, and another whenever it dies. It is spawned, as uvicorn's workers are: FAISS can hang
    in a process that was forked after it was used."""
    while not until.is_set():
        reporter = multiprocessing.get_context("spawn").Process(target=_report, name="reporter", daemon=True)
        with suppress(OSError):  # no memory for a process just now
            reporter.start()
            reporter.join()
        if not until.wait(RESTART_SECONDS):
            logger.error("the reporter ended with status %s: starting another", reporter.exitcode)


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
    from butfor_service.history.redis import check_redis
    from butfor_service.runtime.last_known import LastKnown

    with closing(Database(settings)) as database:
        try:
            database.require_current()
        except FAILURES as error:
            if database.file or _MISTAKEN.search(describe(error)):
                raise
            if not LastKnown(settings.home, database.hosts.name).read():
                raise ButforError(
                    f"the database failed: {describe(error)}. {settings.home} has no copy of it to start from, "
                    "as it would once it had served this database"
                ) from None
    ModelStore(settings)
    spool.prepare(settings.home)
    if settings.redis_url:
        with suppress(UnavailableError):  # the service does without it
            check_redis(settings.redis_url.get_secret_value())
