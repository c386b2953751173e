"""Blocking work, off the event loop. A thread stuck on a frozen server is left behind: it holds up
neither a request nor the process's exit, as one of an executor's would."""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from butfor.storage.database import describe

T = TypeVar("T")

log = logging.getLogger(__name__)


class Threads:
    def __init__(self, count: int) -> None:
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]]] = queue.SimpleQueue()
        for _ in range(count):
            threading.Thread(target=self._work, daemon=True).start()

    async def run(self, job: Callable[[], T], patience: float) -> T:
        """After a TimeoutError the job may still finish, if it had started."""
        future: Future[T] = Future()
        self._jobs.put((job, future))
        async with asyncio.timeout(patience):
            return await asyncio.wrap_future(future)

    def _work(self) -> None:
        while True:
            job, future = self._jobs.get()
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except Exception as error:
                    future.set_exception(error)


def repeat(step: Callable[[], object], every: float, until: threading.Event) -> None:
    """In a thread of its own. A failure is logged once, and again only if it changes."""

    def loop() -> None:
        last = None
        while not until.wait(every):
            try:
                step()
                last = None
            except Exception as error:
                if last != (last := describe(error)):
                    log.warning("%s failed: %s", step.__qualname__, last)

    threading.Thread(target=loop, daemon=True).start()
