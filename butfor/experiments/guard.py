"""`--stop-if-worse`: stopping an arm, and keeping its comparisons as they stood at that moment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Connection, select, update

from butfor.database.audit import record
from butfor.database.schema import experiments
from butfor.database.state import raise_revision
from butfor.experiments.store import RUNNING, list_experiments, save_experiment
from butfor.reports.experiments import StoppedArm
from butfor.reports.lift import Comparison, Contrast, ExperimentResult, Segment
from butfor.reports.verdicts import arm_name

_FROZEN = TypeAdapter(dict[str, ExperimentResult])  # by stopped arm, oldest first

Contrasts = TypeVar("Contrasts", bound=Contrast)


def stop_arms(connection: Connection, result: ExperimentResult, arms: Sequence[str]) -> None:
    """Serve these arms the baseline from now on, because of this result."""
    raise_revision(connection)
    for experiment in list_experiments(connection, RUNNING, experiments.c.name == result.experiment):
        frozen = read_frozen(connection, experiment.name)
        new = [StoppedArm(arm=arm, at=result.as_of) for arm in arms if arm not in frozen]
        save_experiment(connection, replace(experiment, stopped_arms=[*experiment.stopped_arms, *new]))
        text = _FROZEN.dump_json(frozen | {each.arm: result for each in new}, exclude_unset=True).decode()
        connection.execute(update(experiments).filter_by(name=experiment.name).values(frozen=text))
        for each in new:
            record(connection, "butfor", f"Stopped {arm_name(each.arm)} in “{experiment.name}”, as it did worse")


def read_frozen(connection: Connection, name: str) -> dict[str, ExperimentResult]:
    """For each of an experiment's stopped arms, the result that stopped it."""
    return _FROZEN.validate_json(connection.scalar(select(experiments.c.frozen).filter_by(name=name)) or "{}")


def with_frozen(result: ExperimentResult, frozen: Mapping[str, ExperimentResult]) -> ExperimentResult:
    """With all that it says of a stopped arm as it stood at the stop. Since then it has been the baseline."""
    for arm, then in reversed(list(frozen.items())):
        cells_then = {(each.segment, each.value): each for each in then.segments}
        segments = [
            _segment(each, cells_then.get((each.segment, each.value)), arm, then.as_of) for each in result.segments
        ]
        result = result.model_copy(
            update={
                "arms": result.arms | {arm: then.arms[arm]},
                "comparisons": _replaced(result.comparisons, _dated(then.comparisons, then.as_of), arm),
                "history": _replaced(result.history, then.history, arm),
                "provisional": _replaced(result.provisional, [], arm),
                "segments": segments,
            }
        )
    return result


def _segment(today: Segment, then: Segment | None, arm: str, at: str) -> Segment:
    comparisons = _replaced(today.comparisons, _dated(then.comparisons, at) if then else [], arm)
    arms = today.arms | ({arm: then.arms[arm]} if then else {})
    return today.model_copy(update={"arms": arms, "comparisons": comparisons})


def _dated(comparisons: Sequence[Comparison], at: str) -> list[Comparison]:
    return [each if each.stopped_at else each.model_copy(update={"stopped_at": at}) for each in comparisons]


def _replaced(today: Sequence[Contrasts], then: Sequence[Contrasts], arm: str) -> list[Contrasts]:
    """Those about this arm give way to their earlier selves, if they have any."""
    earlier = {(each.arm, each.against, each.metric): each for each in then}
    chosen = (earlier.get((c.arm, c.against, c.metric)) if arm in (c.arm, c.against) else c for c in today)
    return [each for each in chosen if each]
