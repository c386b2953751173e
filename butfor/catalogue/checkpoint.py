"""A catalogue as one file of arrays."""

from dataclasses import fields
from typing import IO, Any

import numpy as np
import orjson

from butfor.catalogue.attributes import Attribute
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import Ids

_ARRAYS, _IDS, _COLUMNS = (
    ("listed", "stocked", "blocked", "values", "owners"),
    ("ids", "aliases"),
    ("attributes", "words"),
)


def write_catalogue(catalogue: Catalogue, file: IO[bytes]) -> None:
    """As NumPy's .npz. Attributes go by number, as their names are users' text."""
    parts: dict[str, Any] = {name: getattr(catalogue, name) for name in _IDS}
    for kind in _COLUMNS:
        parts |= {f"{kind}{n}": column for n, column in enumerate(getattr(catalogue, kind).values())}
    arrays = {f"{name}.{each.name}": getattr(part, each.name) for name, part in parts.items() for each in fields(part)}
    arrays |= {name: getattr(catalogue, name) for name in _ARRAYS}
    about = {"revision": catalogue.revision, **{kind: list(getattr(catalogue, kind)) for kind in _COLUMNS}}
    np.savez(file, about=np.frombuffer(orjson.dumps(about), np.uint8), **arrays)


def read_catalogue(file: IO[bytes]) -> Catalogue:
    """The inverse."""
    with np.load(file) as arrays:

        def part(kind: Any, name: str) -> Any:
            return kind(*(arrays[f"{name}.{each.name}"] for each in fields(kind)))

        about = orjson.loads(arrays["about"].tobytes())
        found = {name: arrays[name] for name in _ARRAYS} | {name: part(Ids, name) for name in _IDS}
        for kind in _COLUMNS:
            found[kind] = {name: part(Attribute, f"{kind}{n}") for n, name in enumerate(about[kind])}
        return Catalogue(about["revision"], **found)
