"""The check on who gets butfor's lists. A service in perfect health may be giving them to nobody."""

from butfor.experiments.assignment import ArmAssigner
from butfor.reports.health import HealthCheck
from butfor.settings import DefaultArm

_ADVICE = (
    "That comes of `BUTFOR_DEFAULT_ARM`, or of how an experiment was stopped. Start one, or stop one and choose "
    "butfor's lists."
)


def check_serving(assigner: ArmAssigner, default_arm: DefaultArm, *, paused: bool) -> HealthCheck:
    """Return a health check that says who gets butfor's own lists, and is a warning if nobody does.

    If experiments have left butfor's lists on at some placements and off at others, the check names the exceptions.
    `default_arm` is the arm of people who are in no experiment, unless an experiment has kept another.
    """
    if paused:
        return HealthCheck(name="Lists", status="warning", detail="Nobody gets butfor's, as it is paused.")

    named_placements: list[str] = []
    for experiment in assigner.experiments:
        named_placements += experiment.placements
    # None stands for all the placements that no experiment names.
    arms_at = {placement: assigner.arms_served(placement, default_arm) for placement in (None, *named_placements)}
    is_served_at = {placement: "model" in arms for placement, arms in arms_at.items()}

    if all(is_served_at.values()):
        is_split = any(len(arms) > 1 for arms in arms_at.values())
        exception = ", except those whom an experiment leaves out" if is_split else ""
        return HealthCheck(name="Lists", status="ok", detail=f"People get butfor's{exception}.")
    if not any(is_served_at.values()):
        detail = "Nobody gets butfor's: they are the old recommender's, filled up with best sellers."
        return HealthCheck(name="Lists", status="warning", detail=detail, advice=_ADVICE)

    is_served_elsewhere = is_served_at[None]
    differing = [f"“{placement}”" for placement, is_served in is_served_at.items() if is_served != is_served_elsewhere]
    detail = f"People get butfor's {'except' if is_served_elsewhere else 'only'} at {', '.join(differing)}."
    return HealthCheck(name="Lists", status="ok", detail=detail, advice=_ADVICE)
