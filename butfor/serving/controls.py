"""What people have switched on and off, as every list obeys it."""

import logging
from dataclasses import dataclass, field
from typing import Self

from sqlalchemy import Connection

from butfor.database.state import State, read_state
from butfor.experiments.assignment import Assigner, Assignment
from butfor.experiments.store import list_experiments
from butfor.log.lookups import read_imports_revision
from butfor.log.person import Person
from butfor.people.tombstones import Tombstones
from butfor.placements import Placements, read_placements
from butfor.settings import DefaultArm

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Controls:
    """The pause, the active version, the experiments, the placements and the erasures, at one revision."""

    state: State = field(default_factory=lambda: State(-1, None, False, False, ""))
    assigner: Assigner = field(default_factory=Assigner)
    tombstones: Tombstones = field(default_factory=Tombstones)
    imports_revision: int = 0  # when a log was last imported or taken back
    restores: int = 0  # how often the database has gone back in time, as after a restore or a failover
    placements: Placements = field(default_factory=dict)

    def updated(self, connection: Connection) -> Self:
        """As they stand now."""
        if (state := read_state(connection)).revision == self.state.revision:
            return self
        restores, tombstones, imports, placements = (
            self.restores,
            self.tombstones,
            self.imports_revision,
            self.placements,
        )
        if state.revision < self.state.revision:
            logger.warning("the database has gone back to an earlier state: reading it afresh")
            restores, tombstones, imports, placements = restores + 1, Tombstones(), 0, {}
        imports = read_imports_revision(connection, since=imports)
        assigner = Assigner(list_experiments(connection))
        placements = read_placements(connection, placements)
        return type(self)(state, assigner, tombstones.updated(connection), imports, restores, placements)

    def assign(self, person: Person, placement: str | None, default: DefaultArm) -> Assignment:
        """How a request is served. During a pause people enrol all the same."""
        assigned = self.assigner.assign(person, placement, default)
        return assigned._replace(arm="baseline", variant=None) if self.state.paused else assigned
