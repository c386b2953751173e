"""Finding each experiment's stored result, as far as the caller may see it."""

from fastapi import Request

from butfor.errors import NotFoundError
from butfor.reports.lift import ExperimentResult
from butfor.reports.stored import LIFT, PAST_LIFTS
from butfor.settings import Settings
from butfor_service.admin.lift import WITHHELD_FAILURE, without_small_segments
from butfor_service.console.experiments.summary import ExperimentSummary
from butfor_service.console.shell.frame import PageFrame
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import may_see_people
from butfor_service.web.parts import part


def summarise_experiments(request: Request) -> list[ExperimentSummary]:
    """Return a summary of every experiment, newest first, from what the caller may see of the stored reports."""
    watcher = part(request, Watcher)
    reports = watcher.reports
    # A result and its time, by its experiment's name and whether that was running. So an experiment that has just
    # stopped is not shown with a result from while it ran.
    results: dict[tuple[str, bool], tuple[ExperimentResult, int]] = {}
    for name, past in (reports.get(PAST_LIFTS) or {}).items():
        results[name, False] = (past.result, past.worked_out_at)
    if stored_lift := reports.get(LIFT):
        for current in stored_lift.lift, *stored_lift.others:
            results[current.experiment or "", current.running] = (current, reports.times[LIFT.name])

    reports_are_current = PageFrame(request).reports_are_current
    summaries: list[ExperimentSummary] = []
    for experiment in reversed(watcher.controls.assigner.experiments):
        terms = experiment.terms()
        result, worked_out_at = results.get((terms.name, terms.running), (None, None))
        is_refreshed_with_lift = terms.running or not summaries
        failure = reports.lift_failure if is_refreshed_with_lift else None
        if not may_see_people(request):
            result = without_small_segments(result) if result else None
            failure = WITHHELD_FAILURE if failure else None
        summaries.append(
            ExperimentSummary(terms, result, worked_out_at, failure=failure, reports_are_current=reports_are_current)
        )
    return summaries


def find_summary(request: Request, name: str) -> ExperimentSummary:
    """Return the summary of the experiment with this name, or raise NotFoundError."""
    for summary in summarise_experiments(request):
        if summary.terms.name == name:
            return summary
    raise NotFoundError(f"there is no experiment “{name}”")


def losses_still_served(request: Request, summary: ExperimentSummary) -> list[str]:
    """Return a sentence for each loss, in a running experiment, of lists that some people still get.

    An arm that the guard has stopped serves nobody, except that people outside the experiment may get butfor's lists.
    """
    terms = summary.terms
    assigner = part(request, Watcher).controls.assigner
    default_arm = part(request, Settings).default_arm
    served = {*terms.shares} - {stopped.arm for stopped in terms.stopped_arms}
    if terms.traffic < 1:
        served.update(assigner.default_arms(terms.placements, default_arm).values())
    return [loss for arm in terms.shares if arm in served - {"baseline", "holdout"} for loss in summary.losses_of(arm)]
