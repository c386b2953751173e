"""A connection with a time bound, which every read of the log goes through."""

from dataclasses import dataclass
from typing import TypeVarTuple

from sqlalchemy import Connection, Result, Select

from butfor.times import FOREVER

Columns = TypeVarTuple("Columns")


@dataclass(frozen=True)
class BoundConnection:
    """A connection that reads the views as of one instant. It is all that the request path needs of the log
    reader, and loads no Polars."""

    connection: Connection
    until: int

    def execute(self, query: Select[*Columns], **parameters: object) -> Result[*Columns]:
        """For this package's modules: run a query on the views."""
        return self.connection.execute(query, {"until": self.until, **parameters})


def whole_log(connection: Connection) -> BoundConnection:
    """For a look-up while serving: with no bound in effect, as another replica's clock may be a little ahead."""
    return BoundConnection(connection, until=FOREVER)
