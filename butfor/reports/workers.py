"""The shape of the heartbeat in which each worker of the service reports on itself."""

from butfor.reports.report import Report


class RecentCalls(Report):
    """The counts of the shop's calls that one worker has answered in the last few minutes."""

    seconds: float  # the length of that period
    lists: int = 0  # calls for a list or a page
    feedback: int = 0
    refused: int = 0  # with a status of 400 to 499
    failed: int = 0  # with 500 or more
    within: dict[float, int] = {}  # of the calls for lists, how many were answered within so many seconds


class Heartbeat(Report):
    """One worker's state at one instant."""

    host: str
    process: int
    at: int  # in microseconds since 1970
    model_version: int | None  # the one that it serves, which may not be the active one
    model_trained_at: int | None
    model_faults: dict[int, str]  # why each version that it should serve could not be loaded
    home: str
    spool_backlog: int  # the rows that wait in that home's spool
    set_aside: int  # the rows there that the database has refused
    calls: RecentCalls

    @property
    def name(self) -> str:
        """The worker's unique name, made of its host and its process id."""
        return f"{self.host}:{self.process}"
