"""The overview."""

from fastapi import Request, Response

from butfor.reports.stored import LIFT
from butfor.settings import Settings
from butfor_service.admin.heartbeats import Heartbeats, read_heartbeats
from butfor_service.console.data.wiring import wiring
from butfor_service.console.experiments.standing import Standing, standings
from butfor_service.console.overview.checklist import first_steps
from butfor_service.console.overview.serving import serving
from butfor_service.console.overview.vitals import Vitals
from butfor_service.console.shell.reading import if_up
from butfor_service.console.shell.rendering import page
from butfor_service.history.histories import HistoryStore
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import part


async def overview(request: Request) -> Response:
    """The first steps, the money and the health."""
    watcher, settings = part(request, Watcher), part(request, Settings)
    return page(
        request,
        "overview/overview.html",
        steps=await first_steps(request),
        standings=_worth_showing(standings(watcher)),
        vitals=await _vitals(request),
        wiring_faults=[check.name for check in wiring(watcher.reports, settings) if check.status != "ok"],
    )


def _worth_showing(newest_first: list[Standing]) -> list[Standing]:
    """Those that run, or else the latest; and if none of these knows the money, the latest that does."""
    shown = [each for each in newest_first if each.terms.running] or newest_first[:1]
    if any(each.knows_money for each in shown):
        return shown
    return shown + [each for each in newest_first if each.knows_money][:1]


async def _vitals(request: Request) -> Vitals:
    watcher, settings, own = part(request, Watcher), part(request, Settings), part(request, Heartbeats).own()
    others = [each for each in await if_up(request, read_heartbeats) or () if each.name != own.name]
    return Vitals(
        [own, *others],
        part(request, GuardedDatabase).writable,
        await part(request, HistoryStore).cache_answers() if settings.redis_url else None,
        watcher.controls.state.active_model,
        watcher.reports.times.get(LIFT.name),
        serving(watcher.controls.assigner, settings.default_arm, paused=watcher.controls.state.paused),
    )
