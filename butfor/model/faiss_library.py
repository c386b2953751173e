"""Loading FAISS, where a process may.

On macOS the wheels of torch and FAISS each bring their own OpenMP, and a process that loads both can crash. So there a
process that has torch does without FAISS: its indexes stay as bytes, another process builds them, and it searches
exactly.
"""

import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from butfor.arrays import Floats, Ints, along, top

CLASHES_WITH_TORCH = sys.platform == "darwin"
SCORES_AT_ONCE = 1 << 24


def is_kept_apart() -> bool:
    """Whether this process must not load FAISS."""
    return CLASHES_WITH_TORCH and "torch" in sys.modules


@cache
def faiss() -> Any:
    """The module."""
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 2  # else a small batch is searched query by query
    return faiss


def write_index(index: Any, file: Path) -> None:
    """FAISS's own index, or its bytes."""
    file.write_bytes((index if isinstance(index, np.ndarray) else faiss().serialize_index(index)).data)


def read_index(file: Path, *, mapped: bool) -> Any:
    """FAISS's own index, or in a process that is kept apart, its bytes."""
    if is_kept_apart():
        return np.memmap(file, mode="r")
    return faiss().read_index(str(file), faiss().IO_FLAG_MMAP_IFC if mapped else 0)


def nearest(queries: Floats, items: Floats, k: int) -> tuple[Floats, Ints]:
    """Each query's k largest inner products, best first, and those items' places."""
    if not is_kept_apart():
        found: tuple[Floats, Ints] = faiss().knn(queries, items, k, faiss().METRIC_INNER_PRODUCT)
        return found
    scores, places = [], []
    for some in np.array_split(queries, min(len(queries), 1 + len(queries) * len(items) // SCORES_AT_ONCE)):
        places.append(top(products := some @ items.T, k))
        scores.append(along(products, places[-1]))
    return np.concatenate(scores), np.concatenate(places)
