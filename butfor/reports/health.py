"""What `butfor doctor` finds."""

from typing import Literal

from butfor.reports.report import Report

Status = Literal["ok", "warning", "failed"]


class Check(Report):
    """One thing that was looked at."""

    name: str
    status: Status
    detail: str
    advice: str | None = None  # what to do, unless all is well


class Diagnosis(Report):
    """It is `ok` if no check has failed."""

    ok: bool
    checks: list[Check]
