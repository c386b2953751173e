import asyncio
import time

import pytest

from butfor_service.runtime.patience import within_patience


def test_a_stall_of_the_workers_own_is_not_the_servers_fault():
    async def answer_after_a_stall():
        time.sleep(0.3)  # noqa: ASYNC251
        await asyncio.sleep(0.001)
        return "in time"

    assert asyncio.run(within_patience(answer_after_a_stall(), 0.1)) == "in time"
    with pytest.raises(TimeoutError):
        asyncio.run(within_patience(asyncio.Event().wait(), 0.1))
