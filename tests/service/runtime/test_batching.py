import asyncio

import pytest

from butfor_service.runtime.batching import Batcher


@pytest.mark.parametrize(("at_once", "expected"), [(1, [[0, 1], [2, 3, 4, 5]]), (2, [[0, 1], [2, 3], [4, 5]])])
def test_what_comes_while_every_batch_is_under_way_waits_and_goes_together(at_once, expected):
    async def run():
        batches = []
        released = asyncio.Event()

        async def handle(numbers):
            batches.append(numbers)
            await released.wait()
            return [-number for number in numbers]

        batcher = Batcher(handle, at_once=at_once)
        futures = []
        for pair in (0, 1), (2, 3), (4, 5):
            futures += map(batcher.submit, pair)
            await asyncio.sleep(0)
        assert len(batches) == at_once
        released.set()
        assert await asyncio.gather(*futures) == [0, -1, -2, -3, -4, -5]
        assert batches == expected
        assert await batcher.submit(6) == -6

    asyncio.run(run())
