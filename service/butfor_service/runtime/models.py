"""The model versions that a worker holds in memory."""

import logging
import time
from collections.abc import Mapping, Sequence
from weakref import WeakKeyDictionary

from butfor.database.database import Database
from butfor.errors import ButforError
from butfor.model import registry
from butfor.model.model import Model
from butfor.model.registry import Version
from butfor.model.store import ModelStore
from butfor_service.monitoring import metrics

RETRY_SECONDS = 10  # before a version that failed to load is tried again

logger = logging.getLogger(__name__)


class LoadedModels:
    """Loads the versions that are to serve. It also keeps the one that the first of them took over from, so that
    a rollback needs nothing of the model store."""

    def __init__(self, database: Database, store: ModelStore) -> None:
        self._database, self._store = database, store
        self.serving: Sequence[Model | None] = (None,)  # arm `model`'s first, if it has one
        self.faults: Mapping[int, str] = {}  # why each of the wanted versions is not among them
        self._before: Model | None = None
        self._held: dict[int, Model] = {}
        self._retry_at: dict[int, float] = {}
        self._restores = 0
        self._registered = WeakKeyDictionary[Model, Version]()

    def update(self, active: int | None, variants: Sequence[int] = (), restores: int = 0) -> None:
        """Serve these versions. While the active one cannot be loaded, the model that served before it goes on. After a
        restore of the database, a number may mean another model."""
        if restores != self._restores:
            self._held, self._restores = {}, restores
        before = self.serving[0]
        first = (self._load(active) or before or self._replaced_by(active)) if active else None
        serving = tuple(dict.fromkeys([first, *filter(None, map(self._load, variants))]))
        self.faults = {n: why for n, why in self.faults.items() if n in (active, *variants) and n not in self._held}
        if serving != self.serving:
            self._before = self._before if first is before else before
            kept = {*serving, self._before}
            self._held = {version: model for version, model in self._held.items() if model in kept}
            self.serving = serving

    @property
    def versions(self) -> list[Version | None]:
        """The registry's rows for `serving`."""
        return [self._registered[model] if model else None for model in self.serving]

    def resume(self, versions: Sequence[Version | None]) -> None:
        """Serve what `versions` once gave, without asking the database."""
        first, *variants = (self._opened(each) if each else None for each in versions)
        self.serving = first, *filter(None, variants)

    def _replaced_by(self, version: int) -> Model | None:
        """A worker that is only starting has no model to go on with but the one before."""
        with self._database.read() as connection:
            replaced = registry.find(connection, version).replaced
        return self._load(replaced) if replaced else None

    def _load(self, version: int) -> Model | None:
        if version not in self._held and time.monotonic() >= self._retry_at.get(version, 0):
            with self._database.read() as connection:
                registered = registry.find(connection, version)
            if model := self._opened(registered):
                self._held[version] = model
        return self._held.get(version)

    def _opened(self, registered: Version) -> Model | None:
        try:
            model = self._store.load(registered)
        except ButforError as error:
            logger.error("refusing a model: %s", error)
            self.faults = {**self.faults, registered.version: str(error)}
            metrics.MODEL_LOAD_FAILURES.inc()
            self._retry_at[registered.version] = time.monotonic() + RETRY_SECONDS
            return None
        logger.info("loaded model version %d", registered.version)
        self._registered[model] = registered
        return model
