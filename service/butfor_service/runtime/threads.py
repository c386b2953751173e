"""Blocking work, off the event loop. A thread stuck on a frozen server is left behind: it holds up
neither a request nor the process's exit, as one of an executor's would."""

import asyncio
import logging
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from butfor.database.database import describe

T = TypeVar("T")

logger = logging.getLogger(__name__)


class DaemonThreadPool:
    """A pool of daemon threads, whose jobs can be awaited."""

    def __init__(self, count: int) -> None:
        self._jobs = queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]]()
        for _ in range(count):
            threading.Thread(target=self._work, daemon=True).start()

    def run(self, job: Callable[[], T]) -> asyncio.Future[T]:
        """The job's result. One that is given up on may still finish, if it had started."""
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._jobs.put((job, future))
        return future

    def _work(self) -> None:
        while True:
            job, future = self._jobs.get()
            if not future.done():
                try:
                    outcome: tuple[Any, Exception | None] = job(), None
                except Exception as error:
                    outcome = None, error
                with suppress(RuntimeError):  # the loop has closed
                    future.get_loop().call_soon_threadsafe(_settle, future, *outcome)


def _settle(future: asyncio.Future[Any], result: object, error: Exception | None) -> None:
    if not future.done():
        future.set_exception(error) if error else future.set_result(result)


def repeat(step: Callable[[], object], every: float, until: threading.Event) -> Callable[[], None]:
    """Run a step every so many seconds, in a thread of its own. A failure is logged once, and again only if it
    changes. Returns a function that brings the next turn forward."""
    due = threading.Event()

    def loop() -> None:
        last = None
        while True:
            due.wait(every)
            due.clear()
            if until.is_set():
                return
            try:
                step()
                last = None
            except Exception as error:
                if last != (last := describe(error)):
                    logger.warning("%s failed: %s", step.__qualname__, last)

    threading.Thread(target=loop, daemon=True).start()
    return due.set
