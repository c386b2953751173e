"""Routes that plan an experiment, and start it."""

from collections.abc import Iterator, Sequence
from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import ValidationError

from butfor.errors import ButforError, InvalidError
from butfor.experiments.design import Design
from butfor.experiments.lifecycle import check_startable
from butfor.reports.stored import PLACEMENTS, VISITORS
from butfor.reports.verdicts import arm_name
from butfor_service.admin import experiments as api
from butfor_service.console.experiments.draft import LABELS, ExperimentDraft
from butfor_service.console.experiments.standing import variant_terms
from butfor_service.console.placements.rules import OBJECTIVES
from butfor_service.console.shell.confirming import Question
from butfor_service.console.shell.formats import capital, share, span
from butfor_service.console.shell.forms import Posted, faults_of
from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.rendering import page, redirect
from butfor_service.runtime.database import GuardedDatabase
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
        cautions=list(_cautions(watcher, design)) if design else [],
        placements=list(watcher.controls.placements),
    )


def _cautions(watcher: Watcher, design: Design) -> Iterator[str]:
    for running in filter(design.overlaps, watcher.controls.assigner.running):
        yield f"“{running.name}” is running, and only one experiment runs at a placement."
    report = watcher.reports.get(PLACEMENTS)
    known = {*watcher.controls.placements, *(each.name for each in (report.placements if report else ()))}
    for name in design.placements:
        if name not in known:
            yield f"“{name}” has no rules, and the shop has not asked for it lately. Check its spelling."


@router.post("/dashboard/change/start")
async def start(request: Request, form: Posted) -> Response:
    """As `POST /v1/experiments`, with the intervals made tightest where the plan expects an answer."""
    frame, draft = Frame(request), form.as_draft(ExperimentDraft)
    try:
        if not draft.name:
            raise InvalidError("give the experiment a name")
        planned = draft.plan(part(request, Watcher).reports.get(VISITORS))
        wanted = draft.experiment(planned.users if planned else Design.planned_users)
        check = partial(check_startable, name=wanted.name, design=wanted.design())
        await part(request, GuardedDatabase).admin_read(check)
        if asking := _question(request, wanted).unless_confirmed(request, form):
            return asking
        await api.start_experiment(wanted, request)
    except (ValidationError, ButforError) as error:
        return _planner(request, draft, faults_of(error, LABELS))
    return redirect(frame.url(experiment=wanted.name, done="started"))


def _question(request: Request, wanted: api.NewExperiment) -> Question:
    design = wanted.design()
    where = f"at {', '.join(design.placements)}" if design.placements else "at every placement"
    effects = [
        f"{share(design.traffic)} of people take part, {where}, and are followed for {span(design.horizon)} each.",
        *_cautions(part(request, Watcher), design),
    ]
    if design.segments:
        effects.append(f"The groups are also compared by {', '.join(design.segments)}.")
    if design.stop_if_worse:
        effects.append("A group that does worse is stopped by itself.")
    effects.append(
        "This is a rehearsal: people are split as below, but all get butfor's lists."
        if design.aa
        else "People are split into these groups, whose sizes cannot be changed later:"
    )
    terms = {each.name: f" ({variant_terms(each)})" for each in design.variants}
    groups = [f"{capital(arm_name(arm))}{terms.get(arm, '')}: {share(size)}" for arm, size in design.shares.items()]
    return Question(f"Start “{wanted.name}”?", effects, "Start", Frame(request).url("plan"), groups, back_to_form=True)
