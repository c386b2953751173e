"""Sharing the log among torchrun's ranks: each reads a part, and sends each row to the rank that keeps its user."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import polars as pl

from butfor.database.database import Database
from butfor.log.archive.files import size_of_archive
from butfor.log.reader import LogReader
from butfor.log.share import LogShare
from butfor_trainer import distributed


@contextmanager
def open_shared_log(database: Database, until: int) -> Iterator[LogReader]:
    """Open a reader of this rank's share of the log, as it stood at the instant `until`.

    Each rank takes its own snapshot of the database. If the archive of old rows has changed between two ranks'
    snapshots, all ranks take new ones. Under torchrun, every rank must call this.
    """
    share = LogShare(distributed.rank(), distributed.world_size(), distributed.all_take_first)
    while True:
        with database.read() as connection:
            archive_sizes = set(distributed.all_gather(size_of_archive(connection)))
            if len(archive_sizes) == 1:
                yield LogReader(connection, until, share)
                return


def shard_by_user(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Exchange rows among the ranks by a hash of `user_id`, and yield frames of the users that this rank keeps.

    `frames` are those that this rank reads, of which there must be at least one. Under torchrun, every rank must call
    this.
    """
    ranks = distributed.world_size()
    if ranks == 1:
        yield from frames
        return
    keeper = pl.col("user_id").hash() % ranks
    unread = iter(frames)
    frame: pl.DataFrame | None = next(unread)
    # A rank that has run out of frames goes on receiving until all have.
    while any(distributed.all_gather(frame is not None)):
        outgoing = [None if frame is None else frame.filter(keeper == rank) for rank in range(ranks)]
        incoming = distributed.all_to_all(outgoing)
        yield pl.concat(part for part in incoming if part is not None)
        frame = next(unread, None)
