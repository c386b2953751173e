"""The shape of the report that `butfor doctor` gives."""

from typing import Literal

from butfor.reports.report import Report

Status = Literal["ok", "warning", "failed"]


class HealthCheck(Report):
    """The outcome of one check of an installation's health, with advice if something is wrong."""

    name: str
    status: Status
    detail: str
    advice: str | None = None  # what to do, unless all is well


class Diagnosis(Report):
    """All the checks of an installation's health. It is `ok` if none has failed, even if some warn."""

    ok: bool
    checks: list[HealthCheck]
