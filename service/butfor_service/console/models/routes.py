"""Routes that show the models, promote one, and roll back."""

from functools import partial

from fastapi import APIRouter, Request, Response
from sqlalchemy import Connection

from butfor.model import registry
from butfor.model.registry import Version
from butfor.reports.drift import DriftReport
from butfor.reports.stored import BACKTEST, DRIFT, LIFT
from butfor_service.admin import switches
from butfor_service.console.lookup.cards import read_cards
from butfor_service.console.shell.confirming import Question
from butfor_service.console.shell.formats import minute, sentence
from butfor_service.console.shell.forms import Posted
from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.reading import if_up
from butfor_service.console.shell.rendering import page, redirect
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import part

router = APIRouter(include_in_schema=False)

LISTED = 10
_GATE = {"passed": "passed it", "worse": "found it worse", "undecided": "could not decide"}


@router.get("/dashboard/models")
async def models(request: Request, version: int | None = None) -> Response:
    """The latest versions, and one of them in full: this one, or else the one being served."""
    watcher = part(request, Watcher)
    served, reports = watcher.policies.model, watcher.reports
    chosen = version if version is not None else served.version if served else None
    versions = await if_up(request, partial(_listed, chosen=chosen))
    shown = next((each for each in versions or () if each.version == chosen), versions[0] if versions else served)
    drift, lift = reports.get(DRIFT), reports.get(LIFT)
    return page(
        request,
        "models/models.html",
        versions=versions,
        shown=shown,
        served=served,
        state=watcher.controls.state,
        faults=watcher.model_faults,
        backtest=reports.get(BACKTEST),
        backtested_at=reports.times.get(BACKTEST.name),
        exploration=lift and lift.lift.exploration,
        drift=drift,
        cards=await read_cards(request, _items_in(drift) if drift else ()),
    )


def _listed(connection: Connection, chosen: int | None) -> list[Version]:
    """Newest first, with the active and the chosen one however old."""
    others = registry.active(connection), None if chosen is None else registry.find(connection, chosen)
    found = {each.version: each for each in (*registry.versions(connection, most=LISTED), *others) if each}
    return [found[version] for version in sorted(found, reverse=True)]


def _items_in(drift: DriftReport) -> list[str]:
    tests = *drift.exposure.values(), *drift.drift.values()
    return [id_ for test in tests for end in (test.more, test.less) if end for id_ in end.items]


def _described(version: Version) -> str:
    gate = version.manifest.gate
    trained = f"Version {version.version} was trained on {minute(version.manifest.created_at)}."
    return f"{trained} The gate {_GATE[gate.outcome]}: {sentence(gate.reason)}"


@router.post("/dashboard/change/promote")
async def promote(request: Request, form: Posted, version: int) -> Response:
    """As `POST /v1/models/{version}/promote`."""
    frame, found = (
        Frame(request),
        await part(request, GuardedDatabase).admin_read(partial(registry.find, version=version)),
    )
    effects = [
        _described(found),
        "Every worker will rank by it. Scheduled training may replace it with one that passes.",
    ]
    question = Question(f"Promote version {version}?", effects, "Promote", frame.url("models"))
    if asking := question.unless_confirmed(request, form):
        return asking
    await switches.promote_model(version, request)
    return redirect(frame.url("models", version=version, done="promoted"))


@router.post("/dashboard/change/roll-back")
async def roll_back(request: Request, form: Posted) -> Response:
    """As `POST /v1/models/rollback`. A form that is sent twice does not go back twice."""

    def find_target(connection: Connection) -> Version:
        return registry.find(connection, registry.rollback_target(connection))

    frame, target = Frame(request), await part(request, GuardedDatabase).admin_read(find_target)
    effects = [_described(target), "Scheduled training will not replace it until somebody promotes a version."]
    title = f"Roll back to version {target.version}?"
    question = Question(title, effects, "Roll back", frame.url("models"), about=str(target.version))
    if asking := question.unless_confirmed(request, form):
        return asking
    await switches.roll_back_model(request)
    return redirect(frame.url("models", done="rolled-back"))
