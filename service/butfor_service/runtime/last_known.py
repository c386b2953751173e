"""What a worker serves from, kept in HOME, so that it can start while Postgres is down."""

import fcntl
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any, Self
from zipfile import BadZipFile

from pydantic import TypeAdapter
from xxhash import xxh3_64_hexdigest

from butfor.catalogue.catalogue import Catalogue
from butfor.catalogue.checkpoint import read_catalogue, write_catalogue
from butfor.database.state import State
from butfor.experiments.assignment import Assigner
from butfor.experiments.experiment import Experiment
from butfor.model.registry import Version
from butfor.people.tombstones import Tombstones
from butfor.policy.placement import Placement
from butfor.serving.controls import Controls

FORMAT = 1
REST_FACTOR = 100  # a part that is slow to write is written that much less often

Cards = Sequence[tuple[tuple[tuple[str, ...], str], dict[str, Any]]]  # what `include` has read, by names and item

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Switches:
    """The controls and the models that served under them, in a shape for JSON."""

    state: State
    experiments: Sequence[Experiment]
    tombstones: Tombstones
    imports_revision: int
    placements: Mapping[str, tuple[dict[str, Any], int | None]]
    versions: Sequence[Version | None]

    @classmethod
    def of(cls, controls: Controls, versions: Sequence[Version | None]) -> Self:
        """From a worker's."""
        placements = {name: (dict(each.fields), each.revision) for name, each in controls.placements.items()}
        kept = controls.assigner.experiments, controls.tombstones, controls.imports_revision
        return cls(controls.state, *kept, placements, versions)

    @property
    def controls(self) -> Controls:
        """For a worker."""
        placements = {name: Placement(*stored) for name, stored in self.placements.items()}
        return Controls(self.state, Assigner(self.experiments), self.tombstones, self.imports_revision, 0, placements)


@dataclass(frozen=True)
class ServingSnapshot:
    """All that is kept. The parts change at their own pace, so each has a file."""

    switches: Switches
    catalogue: Catalogue
    popular: Sequence[str]
    cards: Cards


_JSON: dict[str, TypeAdapter[Any]] = {
    "switches": TypeAdapter(Switches),
    "popular": TypeAdapter(Sequence[str]),
    "cards": TypeAdapter(Cards),
}


class LastKnown:
    """The copy of one database. A machine's workers share it, and the first to ask keeps it up to date."""

    def __init__(self, home: Path, database_name: str) -> None:
        self._folder = home / "last-known" / f"{FORMAT}-{xxh3_64_hexdigest(database_name.encode())}"
        self._turn: IO[str] | None = None
        self._writing = threading.Lock()
        self._written: dict[str, object] = {}
        self._resting_until: dict[str, float] = {}

    def read(self) -> ServingSnapshot | None:
        """None if there is no whole copy."""
        try:
            parts = {name: kind.validate_json((self._folder / name).read_bytes()) for name, kind in _JSON.items()}
            with (self._folder / "catalogue").open("rb") as file:
                return ServingSnapshot(catalogue=read_catalogue(file), **parts)
        except FileNotFoundError:
            return None
        except (OSError, EOFError, ValueError, KeyError, BadZipFile) as error:
            logger.warning("the copy in %s is damaged: %s", self._folder, type(error).__name__)
            return None

    def keep(self, served: ServingSnapshot, *, at_once: bool = False) -> None:
        """Write the parts that have changed and are due."""
        with self._writing:
            if self._has_turn():
                self._keep(served, at_once)

    def _keep(self, served: ServingSnapshot, at_once: bool) -> None:
        for name, part in vars(served).items():
            is_due = at_once or time.monotonic() >= self._resting_until.get(name, 0)
            if is_due and part != self._written.get(name):
                started = time.monotonic()
                self._replace(name, partial(_write, name, part))
                self._written[name] = part
                self._resting_until[name] = started + REST_FACTOR * (time.monotonic() - started)

    def _has_turn(self) -> bool:
        if self._turn is None:
            self._folder.mkdir(0o700, parents=True, exist_ok=True)  # it has the key of the tombstones
            turn = (self._folder / "lock").open("w")
            try:
                fcntl.flock(turn, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                turn.close()
                return False
            self._turn = turn
        return True

    def _replace(self, name: str, write: Callable[[IO[bytes]], None]) -> None:
        unfinished = self._folder / "unfinished"
        try:
            with unfinished.open("wb") as file:
                write(file)
                file.flush()
                os.fsync(file.fileno())
            unfinished.replace(self._folder / name)
        finally:
            unfinished.unlink(missing_ok=True)


def _write(name: str, part: Any, file: IO[bytes]) -> None:
    if name in _JSON:
        file.write(_JSON[name].dump_json(part))
    else:
        write_catalogue(part, file)
