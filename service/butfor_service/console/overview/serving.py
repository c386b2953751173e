"""Who gets butfor's lists. A service in perfect health may be giving them to nobody."""

from butfor.experiments.assignment import Assigner
from butfor.reports.health import Check
from butfor.settings import DefaultArm


def serving(assigner: Assigner, default: DefaultArm, *, paused: bool) -> Check:
    """By placement, where an experiment has made them differ."""
    if paused:
        return Check(name="Lists", status="warning", detail="Nobody gets butfor's, as it is paused.")
    named = dict.fromkeys(name for each in assigner.experiments for name in each.placements)
    arms = {place: assigner.arms_served(place, default) for place in (None, *named)}
    served = [place for place in arms if "model" in arms[place]]
    if len(served) == len(arms):
        but = ", except those whom an experiment leaves out" * any(len(each) > 1 for each in arms.values())
        return Check(name="Lists", status="ok", detail=f"People get butfor's{but}.")
    advice = (
        "That comes of `BUTFOR_DEFAULT_ARM`, or of how an experiment was stopped. Start one, or stop one and choose "
        "butfor's lists."
    )
    if not served:
        detail = "Nobody gets butfor's: they are the old recommender's, filled up with best sellers."
        return Check(name="Lists", status="warning", detail=detail, advice=advice)
    exceptions = ", ".join(f"“{place}”" for place in named if (place in served) != (None in served))
    detail = f"People get butfor's {'except' if None in served else 'only'} at {exceptions}."
    return Check(name="Lists", status="ok", detail=detail, advice=advice)
