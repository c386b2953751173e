"""The one way to read the log, which covers both the database and the archive."""

from dataclasses import dataclass
from functools import cached_property

from butfor.database.frames import AnySelect
from butfor.log.archive.reading import Archive
from butfor.log.bound import BoundConnection
from butfor.log.queries import side_tables
from butfor.log.scan import Scan
from butfor.log.share import WHOLE, LogShare
from butfor.log.tables import ARCHIVED


@dataclass(frozen=True)
class LogSources(BoundConnection):
    """The database and the archive, read as one log as of the instant `until`.

    Where several processes read the log between them, `share` is this one's part.
    """

    share: LogShare = WHOLE

    def scan(self, query: AnySelect) -> Scan:
        """Return a scan of the query's rows in the database and the archive, which reads nothing until it is asked.

        The query selects from one table of the log, through any views, with no order, grouping or limit of its own. A
        join or a subquery is answered by the database alone, so ValueError is raised if one reads a table that can be
        archived. `Scan.where_in` does such a subquery's work.
        """
        if missed := side_tables(query).intersection(ARCHIVED):
            names = ", ".join(sorted(table.name for table in missed))
            raise ValueError(f"a join or a subquery would miss the archived rows of {names}")
        return Scan(self, self.archive, query, share=self.share)

    @cached_property
    def archive(self) -> Archive:
        """The archive's files, as this connection's snapshot lists them."""
        return Archive(self)
