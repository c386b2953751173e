"""Under torchrun each rank reads a part of the log, and hands each row to the rank that keeps its user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import polars as pl

from butfor.database.database import Database
from butfor.log.archive.files import size_of_archive
from butfor.log.reader import LogReader
from butfor.log.share import Share
from butfor_trainer import distributed


@contextmanager
def shared_log(database: Database, until: int) -> Iterator[LogReader]:
    """This rank's reader. The ranks take their snapshots again if the archive has changed between them."""
    share = Share(distributed.rank(), distributed.world_size(), lambda value: distributed.all_gather(value)[0])
    while True:
        with database.read() as connection:
            if len(set(distributed.all_gather(size_of_archive(connection)))) == 1:
                yield LogReader(connection, until, share)
                return


def by_user(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """A collective: from the frames that this rank reads, of which there is at least one, to its own users' rows."""
    ranks, frames = distributed.world_size(), iter(frames)
    if ranks == 1:
        yield from frames
        return
    frame: pl.DataFrame | None = next(frames)
    while any(distributed.all_gather(frame is not None)):
        keeper = pl.col("user_id").hash() % ranks
        parts = [None if frame is None else frame.filter(keeper == rank) for rank in range(ranks)]
        yield pl.concat(part for part in distributed.all_to_all(parts) if part is not None)
        frame = next(frames, None)
