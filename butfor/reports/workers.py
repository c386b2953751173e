"""What each worker says of itself."""

from butfor.reports.report import Report


class RecentCalls(Report):
    """The shop's calls in a worker's last few minutes."""

    seconds: float
    lists: int = 0  # calls for a list or a page
    feedback: int = 0
    refused: int = 0  # with a status of 400 to 499
    failed: int = 0  # with 500 or more
    within: dict[float, int] = {}  # of the calls for lists, how many were answered within so many seconds


class Heartbeat(Report):
    """One worker's state at one instant."""

    host: str
    process: int
    at: int
    model_version: int | None  # the one that it serves, which may not be the active one
    model_trained_at: int | None
    model_faults: dict[int, str]  # why each version that it should serve could not be loaded
    home: str
    spool_backlog: int  # in that home, as is the next
    set_aside: int
    calls: RecentCalls

    @property
    def name(self) -> str:
        """Tells it from every other."""
        return f"{self.host}:{self.process}"
