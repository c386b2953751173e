"""Batching of concurrent requests, so that they share one search and one commit."""

import asyncio
from bisect import bisect
from collections.abc import Awaitable, Callable, Sequence
from itertools import accumulate
from typing import Generic, TypeVar

LARGEST_BATCH = 128

Input = TypeVar("Input")
Output = TypeVar("Output")


class Batcher(Generic[Input, Output]):
    """A queue that hands the inputs of concurrent callers to one function in batches.

    There is no timer: a batch is whatever arrived while the ones before it were being handled.
    """

    def __init__(
        self,
        handle: Callable[[Sequence[Input]], Awaitable[Sequence[Output]]],
        share: Callable[[Input], float] | None = None,
        *,
        at_once: int = 1,
    ) -> None:
        """Batch calls to `handle`, which returns one output for each input, in order.

        Where one input can be large, `share` gives the fraction of a whole batch that it takes up. Up to `at_once`
        batches are handled at a time, so that one can use the processor while another waits for a server.
        """
        self._handle = handle
        self._share = share
        self._waiting: list[tuple[Input, asyncio.Future[Output]]] = []
        self._at_once = at_once
        self._tasks: set[asyncio.Task[None]] = set()

    def submit(self, value: Input) -> asyncio.Future[Output]:
        """Queue an input for the next batch, and return a future of its output.

        If handling the batch raises an error, the future of every input in that batch raises it.
        """
        future: asyncio.Future[Output] = asyncio.get_running_loop().create_future()
        self._waiting.append((value, future))
        if len(self._waiting) == 1 and len(self._tasks) < self._at_once:  # else it joins a batch that is due
            self._tasks.add(asyncio.create_task(self._handle_all()))
        return future

    async def _handle_all(self) -> None:
        """Handle one batch after another, until nothing is waiting."""
        while batch := self._take_batch():
            try:
                outputs = await self._handle([value for value, _ in batch])
            except Exception as error:
                for _, future in batch:
                    if not future.done():  # its caller may have given up
                        future.set_exception(error)
            else:
                for (_, future), output in zip(batch, outputs, strict=True):
                    if not future.done():
                        future.set_result(output)
        self._tasks.discard(asyncio.current_task())

    def _take_batch(self) -> list[tuple[Input, asyncio.Future[Output]]]:
        """Take as many of the oldest inputs off the queue as fit in one batch. One that is too large goes alone."""
        batch = self._waiting[:LARGEST_BATCH]
        if self._share:
            running_shares = list(accumulate(self._share(value) for value, _ in batch))
            fitting = bisect(running_shares, 1)
            batch = batch[: max(fitting, 1)]
        del self._waiting[: len(batch)]
        return batch
