"""Routes that show experiments, ramp one and stop one."""

from collections.abc import Iterator
from typing import get_args

from fastapi import APIRouter, Request, Response

from butfor.errors import InvalidError, NotFoundError
from butfor.reports.verdicts import arm_name
from butfor.settings import DefaultArm, Settings
from butfor_service.admin import experiments as api
from butfor_service.console.experiments.standing import Standing, standings, variant_terms
from butfor_service.console.shell.confirming import Question
from butfor_service.console.shell.formats import counted, share
from butfor_service.console.shell.forms import Posted
from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.rendering import page, redirect
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.fields import Name
from butfor_service.web.parts import part

router = APIRouter(include_in_schema=False)


@router.get("/dashboard/experiments")
async def experiments(request: Request) -> Response:
    """All of them, past ones too."""
    return page(request, "experiments/list.html", standings=standings(part(request, Watcher)))


def experiment(request: Request, name: str) -> Response:
    """One in full."""
    watcher = part(request, Watcher)
    others = [each.name for each in watcher.controls.assigner.running if each.name != name]
    return page(
        request,
        "experiments/experiment.html",
        standing=_named(request, name),
        others=others,
        variant_terms=variant_terms,
    )


def _named(request: Request, name: str) -> Standing:
    if found := next((each for each in standings(part(request, Watcher)) if each.terms.name == name), None):
        return found
    raise NotFoundError(f"there is no experiment “{name}”")


@router.post("/dashboard/change/ramp")
async def ramp(request: Request, form: Posted, name: Name) -> Response:
    """As `POST /v1/experiments/{name}/ramp`."""
    frame, before = Frame(request), _named(request, name).terms.traffic
    try:
        traffic = float(form.get("traffic")) / 100
    except ValueError:
        traffic = 0
    if not before < traffic <= 1:
        raise InvalidError(f"the share of people who take part can only rise: from {share(before)} to at most 100%")
    effects = [
        f"Now {share(before)} do. Nobody who already takes part changes group.",
        "The share cannot be lowered again, though you can stop the experiment.",
    ]
    title = f"Let {share(traffic)} of people take part in “{name}”?"
    if asking := Question(title, effects, "Ramp up", frame.url(experiment=name)).unless_confirmed(request, form):
        return asking
    await api.ramp_experiment(name, api.Ramping(traffic=traffic), request)
    return redirect(frame.url(experiment=name, done="ramped"))


@router.post("/dashboard/change/stop")
async def stop(request: Request, form: Posted, name: Name) -> Response:
    """As `POST /v1/experiments/{name}/stop`."""
    frame, standing = Frame(request), _named(request, name)
    keep: DefaultArm | None = next((arm for arm in get_args(DefaultArm) if arm == form.get("keep")), None)
    effects = [*_afterwards(request, standing, keep), "It cannot be started again."]
    if standing.result and (pending := sum(arm.pending for arm in standing.result.arms.values())):
        effects.insert(1, f"The result leaves out the {counted(pending, 'person', 'people')} still being followed.")
    question = Question(f"Stop “{name}”?", effects, "Stop it", frame.url(experiment=name), is_final=True)
    if asking := question.unless_confirmed(request, form):
        return asking
    await api.stop_experiment(name, request, api.Stopping(keep=keep))
    return redirect(frame.url(experiment=name, done="stopped"))


def _afterwards(request: Request, standing: Standing, keep: DefaultArm | None) -> Iterator[str]:
    assigner, default = part(request, Watcher).controls.assigner, part(request, Settings).default_arm
    places: list[str | None] = [*standing.terms.placements] or [None]
    arms = {place: keep or assigner.default_arm(place, default) for place in places}
    served = ", ".join(arm_name(arm) + (f" at “{place}”" if place else "") for place, arm in arms.items())
    yield f"From then on, everyone's lists come from {served}."
    if "model" in arms.values() and any(each.arm == "model" for each in standing.terms.stopped_arms):
        yield "butfor did worse in this experiment, and would be served again."
