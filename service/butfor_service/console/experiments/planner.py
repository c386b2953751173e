"""Routes that plan an experiment, and start it."""

from collections.abc import Sequence

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from butfor.errors import ButforError, InvalidError
from butfor.experiments.design import Design
from butfor.reports.stored import VISITORS
from butfor.reports.verdicts import arm_name
from butfor_service.admin import experiments as api
from butfor_service.console.experiments.draft import LABELS, ExperimentDraft
from butfor_service.console.placements.rules import OBJECTIVES
from butfor_service.console.shell.confirming import Question
from butfor_service.console.shell.formats import capital, share, span
from butfor_service.console.shell.forms import Posted, faults_of
from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.rendering import page, redirect
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.parts import part

router = APIRouter(include_in_schema=False)


@router.get("/dashboard/plan")
async def new_plan(request: Request) -> Response:
    """The form, with the usual terms."""
    return _planner(request, ExperimentDraft())


@router.post("/dashboard/plan")
async def plan(request: Request, form: Posted) -> Response:
    """The form as it was typed, and how long that would take."""
    return _planner(request, form.as_draft(ExperimentDraft), added=form.added)


def _planner(
    request: Request, draft: ExperimentDraft, refusals: Sequence[str] = (), added: str | None = None
) -> Response:
    watcher, design, found, faults = part(request, Watcher), None, None, list[str]()
    visitors = watcher.reports.get(VISITORS)
    try:
        design, found = draft.experiment().design(), draft.plan(visitors)
    except (ValidationError, ButforError) as error:
        faults = faults_of(error, LABELS)
    return page(
        request,
        "experiments/planner.html",
        422 if refusals else 200,
        draft=draft,
        labels=LABELS,
        objectives=OBJECTIVES,
        added=added,
        design=design,
        plan=found,
        faults=faults,
        refusals=refusals,
        visitors=visitors,
        running=[each.name for each in watcher.controls.assigner.running],
        placements=list(watcher.controls.placements),
    )


@router.post("/dashboard/change/start")
async def start(request: Request, form: Posted) -> Response:
    """As `POST /v1/experiments`, with the intervals made tightest where the plan expects an answer."""
    frame, draft = Frame(request), form.as_draft(ExperimentDraft)
    try:
        if not draft.name:
            raise InvalidError("give the experiment a name")
        planned = draft.plan(part(request, Watcher).reports.get(VISITORS))
        wanted = draft.experiment(planned.users if planned else Design.planned_users)
        if asking := _question(wanted, frame).unless_confirmed(request, form):
            return asking
        await api.start_experiment(wanted, request)
    except (ValidationError, ButforError) as error:
        return _planner(request, draft, faults_of(error, LABELS))
    return redirect(frame.url(experiment=wanted.name, done="started"))


def _question(wanted: api.NewExperiment, frame: Frame) -> Question:
    where = f"at {', '.join(wanted.placements)}" if wanted.placements else "at every placement"
    effects = [
        f"{share(wanted.traffic)} of people take part, {where}, and are followed for {span(wanted.horizon)} each.",
        "This is a rehearsal: they are split as below, but all get butfor's lists."
        if wanted.aa
        else "They are split into these groups, whose sizes cannot be changed later:",
    ]
    groups = [f"{capital(arm_name(arm))}: {share(size)}" for arm, size in wanted.design().shares.items()]
    return Question(f"Start “{wanted.name}”?", effects, "Start", frame.url("plan"), groups, back_to_form=True)
