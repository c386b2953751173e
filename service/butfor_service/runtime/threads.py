"""Running blocking work off the event loop, on threads that can be abandoned."""

import asyncio
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")


class DaemonThreadPool:
    """A fixed number of daemon threads, whose work can be awaited.

    A thread that is stuck on a frozen server is left behind, and holds up neither a request nor the process's exit.
    The standard library's ThreadPoolExecutor lacks this, since it joins its threads at exit.
    """

    def __init__(self, count: int) -> None:
        self._queue = queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]]]()
        for _ in range(count):
            threading.Thread(target=self._work_forever, daemon=True).start()

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        """Queue `work` for the next free thread, and return a future of its result.

        If the future is cancelled, work that has not started is skipped, and work that has started goes on.
        """
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        self._queue.put((work, future))
        return future

    def _work_forever(self) -> None:
        while True:
            work, future = self._queue.get()
            if not future.done():
                _work_for(future, work)


def _work_for(future: asyncio.Future[T], work: Callable[[], T]) -> None:
    """Do the work in this thread, and have the future's own event loop settle the future with the outcome."""
    result = None
    failure = None
    try:
        result = work()
    except Exception as error:
        failure = error
    with suppress(RuntimeError):  # the loop has closed
        future.get_loop().call_soon_threadsafe(_settle, future, result, failure)


def _settle(future: asyncio.Future[Any], result: object, failure: Exception | None) -> None:
    if future.done():  # its caller has given up
        return
    if failure is None:
        future.set_result(result)
    else:
        future.set_exception(failure)
