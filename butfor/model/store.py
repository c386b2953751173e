"""Where model versions are kept: a folder, or any fsspec URL with a local cache."""

import fcntl
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import fsspec
from fsspec.implementations.local import LocalFileSystem
from sqlalchemy import Connection

from butfor.disk import flush
from butfor.errors import ButforError
from butfor.model.folder import read_model, write_model
from butfor.model.manifest import Manifest
from butfor.model.model import Model
from butfor.model.registry import Version, find
from butfor.settings import Settings

CACHED_VERSIONS = 3


class ModelStore:
    """Saves and loads models' folders. A folder gets a fresh name and means nothing until the registry names it, so
    publishing is atomic on any file system."""

    def __init__(self, settings: Settings) -> None:
        url = settings.model_url or str(settings.home / "models")
        try:
            self.fs, self.root = fsspec.url_to_fs(url)
        except (ImportError, ValueError) as error:
            raise ButforError(f"BUTFOR_MODEL_URL: {error} (s3:// needs butfor's `s3` extra)") from None
        self.remote = not isinstance(self.fs, LocalFileSystem)
        self.local = settings.home / "model-cache" if self.remote else Path(self.root)

    def save(self, model: Model, owner: str) -> tuple[str, Manifest]:
        """Returns its new folder's name, which starts with `owner`, and its manifest with checksums."""
        folder = self.local / f"{owner}-{uuid.uuid4().hex}"
        with self._reaching("write to"), ExitStack() as clearing:
            folder.mkdir(parents=True)
            clearing.callback(shutil.rmtree, folder, ignore_errors=True)
            manifest = write_model(model, folder)
            if self.remote:
                files = list(folder.iterdir())
                self.fs.put([str(f) for f in files], [self._url(folder.name, f.name) for f in files])
            else:
                flush(*folder.iterdir(), folder, self.local)
                clearing.pop_all()  # it is whole
        return folder.name, manifest

    def load(self, version: Version) -> Model:
        """A registered version's model. One that is damaged or pruned is refused."""
        if version.pruned:
            raise ButforError(f"model version {version.version} has been pruned")
        folder = self.local / version.folder
        if not self.remote:
            return read_model(folder, version.manifest, version.version)
        self.local.mkdir(parents=True, exist_ok=True)
        with (self.local / ".lock").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)  # one worker fetches, and the rest map its files
            if not folder.exists():
                self._fetch(version)
            try:
                return read_model(folder, version.manifest, version.version)
            except ButforError:
                shutil.rmtree(folder)  # the next try fetches it again
                raise

    def _fetch(self, version: Version) -> None:
        cached = sorted(self.local.glob("[!.]*"), key=os.path.getmtime, reverse=True)
        for old in cached[CACHED_VERSIONS - 1 :]:
            shutil.rmtree(old)
        names = list(version.manifest.checksums)
        with self._reaching("read from"), tempfile.TemporaryDirectory(dir=self.local) as partial:
            targets = [f"{partial}/whole/{name}" for name in names]
            self.fs.get([self._url(version.folder, name) for name in names], targets)
            Path(partial, "whole").rename(self.local / version.folder)

    def try_writing(self) -> None:
        """Raises unless a file can be put there and taken away."""
        with self._reaching("write to"):
            self.fs.makedirs(self.root, exist_ok=True)
            self.fs.pipe(trial := self._url(f".trial-{uuid.uuid4().hex}"), b"butfor")
            self.fs.rm(trial)

    def folders(self) -> set[str]:
        """The names of all that are in the store, other databases' too."""
        with self._reaching("list"):
            self.fs.invalidate_cache()
            found = self.fs.ls(self.root, detail=False) if self.fs.exists(self.root) else []
        return {path.rstrip("/").rpartition("/")[2] for path in found}

    def remove(self, folders: set[str]) -> None:
        """Delete those of these folders that exist."""
        for folder in folders & self.folders():
            with self._reaching("delete from"):
                self.fs.rm(self._url(folder), recursive=True)

    def _url(self, *names: str) -> str:
        return "/".join([self.root, *names])

    @contextmanager
    def _reaching(self, verb: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each of fsspec's back ends raises its own kinds
            raise ButforError(f"cannot {verb} the model store {self.root}: {error!r}") from error


def load_model(connection: Connection, settings: Settings, version: int | None = None) -> Model:
    """The given version, or else the active one."""
    return ModelStore(settings).load(find(connection, version))
