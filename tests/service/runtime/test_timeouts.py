import asyncio
import time

import pytest

from butfor_service.runtime.timeouts import with_timeout


def test_a_stall_of_the_workers_own_is_not_the_servers_fault():
    async def answer_after_a_stall():
        time.sleep(0.3)  # noqa: ASYNC251
        await asyncio.sleep(0.001)
        return "in time"

    assert asyncio.run(with_timeout(answer_after_a_stall(), 0.1)) == "in time"
    with pytest.raises(TimeoutError):
        asyncio.run(with_timeout(asyncio.Event().wait(), 0.1))
