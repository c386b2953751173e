"""`--stop-if-worse`: stopping an arm, and freezing its figures as they stood at that moment."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from pydantic import TypeAdapter
from sqlalchemy import Connection, select, update

from butfor.database.audit import record_change
from butfor.database.schema import experiments
from butfor.database.state import raise_revision
from butfor.experiments.store import RUNNING, list_experiments, save_experiment
from butfor.reports.experiments import StoppedArm
from butfor.reports.lift import Comparison, Contrast, ExperimentResult, Segment
from butfor.reports.verdicts import arm_name

_FROZEN_RESULTS = TypeAdapter(dict[str, ExperimentResult])  # by stopped arm, oldest first

AnyContrast = TypeVar("AnyContrast", bound=Contrast)


def stop_arms(connection: Connection, result: ExperimentResult, arms: Sequence[str]) -> None:
    """Stop these arms of the result's experiment, so that their people are served the baseline from now on.

    `result` is stored for each of the arms, and later reports show the arm's figures as they stand in it. An arm that
    has been stopped already is left as it is, and so is an experiment that no longer runs.
    """
    raise_revision(connection)
    for experiment in list_experiments(connection, RUNNING, experiments.c.name == result.experiment):
        frozen = read_frozen(connection, experiment.name)
        newly_stopped = [StoppedArm(arm=arm, at=result.as_of) for arm in arms if arm not in frozen]
        save_experiment(connection, replace(experiment, stopped_arms=[*experiment.stopped_arms, *newly_stopped]))
        for stopped in newly_stopped:
            frozen[stopped.arm] = result
            record_change(
                connection, "butfor", f"Stopped {arm_name(stopped.arm)} in “{experiment.name}”, as it did worse"
            )
        frozen_json = _FROZEN_RESULTS.dump_json(frozen, exclude_unset=True).decode()
        connection.execute(update(experiments).filter_by(name=experiment.name).values(frozen=frozen_json))


def read_frozen(connection: Connection, name: str) -> dict[str, ExperimentResult]:
    """Return, for each stopped arm of the named experiment, the result that caused it to be stopped, oldest first."""
    frozen_json = connection.scalar(select(experiments.c.frozen).filter_by(name=name))
    return _FROZEN_RESULTS.validate_json(frozen_json or "{}")


def with_frozen(result: ExperimentResult, frozen: Mapping[str, ExperimentResult]) -> ExperimentResult:
    """Return the result with each stopped arm's figures replaced by those from the moment at which it was stopped.

    `frozen` is what `read_frozen` returns. Later figures would mislead, since the arm has been served the baseline.
    """
    # Newest first, so that a comparison of two stopped arms ends up as it was at the earlier stop.
    for arm, at_stop in reversed(list(frozen.items())):
        comparisons_at_stop = _marked_as_stopped(at_stop.comparisons, at_stop.as_of)
        result = result.model_copy(
            update={
                "arms": result.arms | {arm: at_stop.arms[arm]},
                "comparisons": _replace_for_arm(result.comparisons, comparisons_at_stop, arm),
                "history": _replace_for_arm(result.history, at_stop.history, arm),
                "provisional": _replace_for_arm(result.provisional, [], arm),
                "segments": [_freeze_in_segment(segment, at_stop, arm) for segment in result.segments],
            }
        )
    return result


def _freeze_in_segment(segment: Segment, at_stop: ExperimentResult, arm: str) -> Segment:
    """Return one segment's result with the arm's figures as at the stop, or no comparisons if the cell is newer."""
    arms = dict(segment.arms)
    comparisons_at_stop = []
    for earlier in at_stop.segments:
        if (earlier.segment, earlier.value) == (segment.segment, segment.value):
            arms[arm] = earlier.arms[arm]
            comparisons_at_stop = _marked_as_stopped(earlier.comparisons, at_stop.as_of)
    comparisons = _replace_for_arm(segment.comparisons, comparisons_at_stop, arm)
    return segment.model_copy(update={"arms": arms, "comparisons": comparisons})


def _marked_as_stopped(comparisons: Sequence[Comparison], at: str) -> list[Comparison]:
    """Return the comparisons with `stopped_at` set, apart from those that an earlier stop has marked."""
    return [
        comparison if comparison.stopped_at else comparison.model_copy(update={"stopped_at": at})
        for comparison in comparisons
    ]


def _replace_for_arm(current: Sequence[AnyContrast], earlier: Sequence[AnyContrast], arm: str) -> list[AnyContrast]:
    """Replace each entry of `current` that involves the arm by its match in `earlier`, or drop it if it has none."""
    earlier_by_key = {(contrast.arm, contrast.against, contrast.metric): contrast for contrast in earlier}
    contrasts = []
    for contrast in current:
        key = contrast.arm, contrast.against, contrast.metric
        if arm not in (contrast.arm, contrast.against):
            contrasts.append(contrast)
        elif key in earlier_by_key:
            contrasts.append(earlier_by_key[key])
    return contrasts
