"""How each request is served, given the experiments that run and the arms that earlier ones kept."""

from collections.abc import Sequence
from typing import NamedTuple, cast

from butfor.experiments.experiment import Experiment
from butfor.log.person import Person
from butfor.reports.experiments import Variant
from butfor.settings import Arm, DefaultArm


class Assignment(NamedTuple):
    """The arm that a request is served as, and the one that its person is counted in."""

    arm: Arm
    variant: Variant | None = None
    experiment: Experiment | None = None
    enrolled_as: str = ""


class Assigner:
    """All experiments as they stand at one moment."""

    def __init__(self, experiments: Sequence[Experiment] = ()) -> None:
        self.experiments = experiments
        self.running = [each for each in experiments if each.stopped_at is None]
        self._kept = sorted((each for each in experiments if each.kept), key=lambda each: -(each.stopped_at or 0))
        self._served_as = {each.name: _served_as(each) for each in self.running}

    @property
    def model_versions(self) -> list[int]:
        """Those that running variants name."""
        return sorted({variant.model for each in self.running for variant in each.variants if variant.model})

    def default_arm(self, placement: str | None, setting: DefaultArm) -> DefaultArm:
        """For whoever is in no experiment there: the arm that was last kept, or else DEFAULT_ARM."""
        return next((each.kept for each in self._kept if each.kept and each.covers(placement)), setting)

    def arms_served(self, placement: str | None, setting: DefaultArm) -> set[Arm]:
        """Those that anyone may be served as there."""
        covering = [each for each in self.running if each.covers(placement)]
        arms = {assigned.arm for each in covering for assigned in self._served_as[each.name].values()}
        return arms if any(each.traffic == 1 for each in covering) else arms | {self.default_arm(placement, setting)}

    def assign(self, person: Person, placement: str | None, setting: DefaultArm) -> Assignment:
        """For one request."""
        for experiment in self.running:
            if experiment.covers(placement) and (arm := experiment.arm_of(person)):
                return self._served_as[experiment.name][arm]
        return Assignment(self.default_arm(placement, setting))


def _served_as(experiment: Experiment) -> dict[str, Assignment]:
    variants = {variant.name: variant for variant in experiment.variants}
    stopped = {each.arm for each in experiment.stopped_arms}

    def served(arm: str) -> tuple[Arm, Variant | None]:
        if arm in stopped:
            return "baseline", None
        if experiment.aa:
            return "model", None
        return ("model", variants[arm]) if arm in variants else (cast(Arm, arm), None)

    return {arm: Assignment(*served(arm), experiment, arm) for arm in experiment.shares}
