"""Timeouts that do not blame a server for the time in which the worker itself was too busy to hear its answer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

STEPS = 4


class Countdown:
    """Calls a function after so many seconds. They pass in steps, and however long the event loop stalls, that takes
    only one."""

    def __init__(self, seconds: float, give_up: Callable[[], object]) -> None:
        self._step, self._give_up = seconds / STEPS, give_up
        self._tick(STEPS)

    def cancel(self) -> None:
        """The wait is over."""
        self._timer.cancel()

    def _tick(self, left: int) -> None:
        if left:
            self._timer = asyncio.get_running_loop().call_later(self._step, self._tick, left - 1)
        else:
            self._give_up()


async def within_patience(work: Awaitable[T], seconds: float) -> T:
    """As `asyncio.wait_for`, by such a countdown."""
    async with asyncio.timeout(None) as timeout:
        countdown = Countdown(seconds, lambda: timeout.reschedule(0))
        try:
            return await work
        finally:
            countdown.cancel()
