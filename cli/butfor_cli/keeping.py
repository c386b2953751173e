"""Storing a command's report in the database, for the console to show."""

from typing import TypeVar

from butfor.database.database import FAILURES, Database, describe_error
from butfor.reports.stored import StoredReport
from butfor_cli.terminal import warn

T = TypeVar("T")


def keep_for_console(database: Database, stored: StoredReport[T], report: T) -> None:
    """Store a report in the database for the console to show, and only warn if the database takes no write.

    `stored` names the kind of report. The command may have been run on a read-only replica, and has done its
    work all the same.
    """
    try:
        with database.write() as connection:
            stored.write(connection, report)
    except FAILURES as error:
        warn(f"The console will not show this, as the database took no write: {describe_error(error)}")
