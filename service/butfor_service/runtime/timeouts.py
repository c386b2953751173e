"""Timeouts that do not blame a server for the time in which the worker itself was too busy to hear its answer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")

COUNTDOWN_STEPS = 4


class Countdown:
    """A timer on the event loop that calls a function after some seconds, unless it is cancelled first.

    The seconds pass in a few equal steps. However long the event loop stalls, the stall uses up only one step.
    """

    def __init__(self, seconds: float, on_expiry: Callable[[], object]) -> None:
        self._step_seconds = seconds / COUNTDOWN_STEPS
        self._on_expiry = on_expiry
        self._tick(COUNTDOWN_STEPS)

    def cancel(self) -> None:
        """Stop the countdown, so that its function is not called."""
        self._timer.cancel()

    def _tick(self, steps_left: int) -> None:
        if steps_left:
            self._timer = asyncio.get_running_loop().call_later(self._step_seconds, self._tick, steps_left - 1)
        else:
            self._on_expiry()


async def with_timeout(work: Awaitable[T], seconds: float | None) -> T:
    """Return the result of `work`, or cancel it and raise TimeoutError after `seconds`. None means no limit.

    Unlike `asyncio.wait_for`, this counts a stall of the event loop as only a part of the time: see `Countdown`.
    """
    if seconds is None:
        return await work
    async with asyncio.timeout(None) as timeout:
        countdown = Countdown(seconds, lambda: timeout.reschedule(0))
        try:
            return await work
        finally:
            countdown.cancel()
