"""What people have switched on and off, as a worker obeys it."""

import logging
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy import Connection

from butfor.database.state import State, read_state
from butfor.experiments.experiment import Experiment, running_experiment
from butfor.log.lookups import read_imports_revision
from butfor.people.tombstones import Tombstones
from butfor.settings import Arm

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Controls:
    """The pause, the active version, the running experiment and the erasures, at one revision."""

    state: State = field(default_factory=lambda: State(-1, None, False, False, ""))
    experiment: Experiment | None = None
    tombstones: Tombstones = field(default_factory=Tombstones)
    imports_revision: int = 0  # when a log was last imported or taken back
    restores: int = 0  # how often the database has gone back in time, as after a restore or a failover

    def updated(self, connection: Connection) -> Self:
        """As they stand now."""
        if (state := read_state(connection)).revision == self.state.revision:
            return self
        restores, tombstones, imports = self.restores, self.tombstones, self.imports_revision
        if state.revision < self.state.revision:
            logger.warning("the database has gone back to an earlier state: reading it afresh")
            restores, tombstones, imports = restores + 1, Tombstones(), 0
        imports = read_imports_revision(connection, since=imports)
        return type(self)(state, running_experiment(connection), tombstones.updated(connection), imports, restores)

    @property
    def model_versions(self) -> list[int]:
        """The versions that an arm is ranked by, arm `model`'s first."""
        return [] if self.state.active_model is None else [self.state.active_model]

    def arm_of(self, user_id: str, default: Arm) -> Arm:
        """The arm that this user is served as."""
        if self.state.paused:
            return "baseline"
        if self.experiment is None:
            return default
        return "model" if self.experiment.aa else self.experiment.arm_of(user_id)
