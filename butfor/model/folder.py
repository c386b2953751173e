"""A model version on disk: manifest.json, a .faiss file for each index, and .npy files."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np

from butfor.errors import ButforError
from butfor.ids import Ids
from butfor.model.faiss_library import read_index, write_index
from butfor.model.index import Index
from butfor.model.manifest import Manifest
from butfor.model.model import Model
from butfor.model.tables import EmbeddingTables
from butfor.model.vocabulary import Vocabulary
from butfor.organic.organic import ItemTables, OrganicFacts, OrganicModel, ScoringNetwork
from butfor.organic.sparse import SparseRows

MANIFEST = "manifest.json"
MAPPED_FROM = 4 << 20  # bytes; a larger file is memory-mapped, so that workers share it


def write_model(model: Model, folder: Path) -> Manifest:
    """Write a model into an empty folder. Returns the manifest as written, checksums and all."""
    for name, array in _arrays(model):
        np.save(folder / f"{name}.npy", np.ascontiguousarray(array), allow_pickle=False)
    for name, index in model.indexes.items():
        write_index(index.faiss, folder / f"{name}.faiss")
    stored = {
        "indexes": {name: index.facts for name, index in model.indexes.items()},
        "bins": {"users": model.user_vocabulary.bins, "items": model.item_vocabulary.bins},
        "checksums": {file.name: _checksum(file) for file in sorted(folder.iterdir())},
    }
    manifest = model.manifest.model_copy(update=stored)
    (folder / MANIFEST).write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    return manifest


def _arrays(model: Model) -> Iterator[tuple[str, Any]]:
    parts: dict[str, Any] = {"ids.users": model.users, "ids.items": model.items}
    parts |= {"vocabulary.users": model.user_vocabulary, "vocabulary.items": model.item_vocabulary}
    parts |= {f"scorer.{name}": scorer for name, scorer in model.scorers.items()}
    parts |= {f"index.{name}": index for name, index in model.indexes.items()}
    if organic := model.organic:
        parts |= {"organic.tables": organic.tables, "organic.network": organic.network}
        parts["organic.neighbours"] = organic.tables.neighbours
    for prefix, part in parts.items():
        for field in fields(part):
            if isinstance(array := getattr(part, field.name), np.ndarray) and field.name != "faiss":
                yield f"{prefix}.{field.name}", array


def read_model(folder: Path, manifest: Manifest, version: int) -> Model:
    """Check a folder's files and open them. `manifest` is the registry's copy, so another version's files are refused
    like torn ones."""
    for name, checksum in manifest.checksums.items():
        if not (folder / name).is_file():
            raise ButforError(f"model version {version} is damaged: {folder / name} is missing")
        if _checksum(folder / name) != checksum:
            raise ButforError(f"model version {version} is damaged: {folder / name} fails its checksum")
    parts: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))
    for file in (folder / name for name in manifest.checksums if name.endswith(".npy")):
        kind, name, field = file.stem.split(".")
        parts[kind][name][field] = np.asarray(np.load(file, "r" if _is_large(file) else None))
    indexes = {}
    for name, facts in manifest.indexes.items():
        file = folder / f"{name}.faiss"
        indexes[name] = Index(facts, read_index(file, mapped=_is_large(file)), **parts["index"][name])
    return Model(
        manifest,
        Ids(**parts["ids"]["users"]),
        Ids(**parts["ids"]["items"]),
        {name: EmbeddingTables(**arrays) for name, arrays in parts["scorer"].items()},
        indexes,
        Vocabulary(**parts["vocabulary"]["users"], bins=manifest.bins["users"]),
        Vocabulary(**parts["vocabulary"]["items"], bins=manifest.bins["items"]),
        _organic(manifest.organic, parts["organic"]) if manifest.organic else None,
        version,
    )


def _organic(facts: OrganicFacts, parts: dict[str, dict[str, Any]]) -> OrganicModel:
    tables = ItemTables(SparseRows(**parts["neighbours"]), **parts["tables"])
    return OrganicModel(facts, tables, ScoringNetwork(**parts["network"]))


def _is_large(file: Path) -> bool:
    return file.stat().st_size >= MAPPED_FROM


def _checksum(file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
