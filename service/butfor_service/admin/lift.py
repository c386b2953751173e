"""The lift route. Its figures are fresh while that is cheap, and else the stored ones."""

from functools import partial

from fastapi import APIRouter, Request
from sqlalchemy import Connection

from butfor.reports.lift import LiftReport
from butfor.reports.stored import LIFT
from butfor.settings import Settings
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.fields import Name
from butfor_service.web.parts import part
from butfor_service.web.problems import USUAL, documented

CHEAP_SECONDS = 1.0

router = APIRouter(tags=["lift"], responses=USUAL)


class CurrentLift:
    """Gives the lift report to the route."""

    def __init__(self, settings: Settings, watcher: Watcher, database: GuardedDatabase) -> None:
        self._settings, self._watcher, self._database = settings, watcher, database

    async def of(self, name: str | None = None) -> LiftReport:
        """The named experiment's, or the latest one's."""
        stored, experiments = self._watcher.reports.get(LIFT), self._watcher.controls.assigner.experiments
        asked = [each for each in experiments if name in (None, each.name)]
        if stored and stored.seconds > CHEAP_SECONDS and asked:
            for result in stored.lift, *stored.others:
                if (result.experiment, result.running) == (asked[-1].name, asked[-1].stopped_at is None):
                    return LiftReport(**result.document() | {"exploration": stored.lift.exploration})
        return await self._database.admin_read(partial(self._fresh, name=name))

    def _fresh(self, connection: Connection, name: str | None) -> LiftReport:
        # Polars is loaded only in a worker that is asked.
        from butfor.experiments.report import read_lift

        return read_lift(connection, self._settings, name)


@router.get("/v1/lift", operation_id="get_lift", response_model_exclude_unset=True, responses=documented(404))
async def get_lift(request: Request, experiment: Name | None = None) -> LiftReport:
    """What recommendations add, in the named experiment or the latest. See docs/lift.md."""
    return await part(request, CurrentLift).of(experiment)
