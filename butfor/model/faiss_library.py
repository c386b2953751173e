"""Access to FAISS, and substitutes for it in a process that must not load it.

On macOS the wheels of torch and FAISS each bring their own OpenMP, and a process that loads both can crash. So there, a
process that has loaded torch does without FAISS: its indexes stay as bytes, another process builds them, and it
searches exactly with NumPy.
"""

import sys
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from butfor.arrays import Floats, Ints, take_along_rows, top

CLASHES_WITH_TORCH = sys.platform == "darwin"
SCORES_AT_ONCE = 1 << 24  # inner products that a search without FAISS holds in memory


def must_avoid_faiss() -> bool:
    """Return whether this process must not load FAISS, because it is on macOS and has loaded torch."""
    return CLASHES_WITH_TORCH and "torch" in sys.modules


@cache
def faiss() -> Any:
    """Import FAISS on first use, set it up for small batches of queries, and return the module."""
    import faiss

    faiss.cvar.distance_compute_blas_threshold = 2  # otherwise a small batch is searched query by query
    return faiss


def write_index(index: Any, file: Path) -> None:
    """Write a FAISS index to a file. `index` is FAISS's own object, or the array of its serialised bytes."""
    serialised = index if isinstance(index, np.ndarray) else faiss().serialize_index(index)
    file.write_bytes(serialised.data)


def read_index(file: Path, *, mapped: bool) -> Any:
    """Read a FAISS index from a file, memory-mapping it if `mapped` is true.

    A process that must not load FAISS gets the array of the file's bytes instead.
    """
    if must_avoid_faiss():
        return np.memmap(file, mode="r")
    return faiss().read_index(str(file), faiss().IO_FLAG_MMAP_IFC if mapped else 0)


def nearest(queries: Floats, items: Floats, k: int) -> tuple[Floats, Ints]:
    """Find, by exact search, the k item vectors that have the largest inner products with each query vector.

    Return the inner products and the items' positions in `items`, each as [queries, k] with the best first.
    """
    if not must_avoid_faiss():
        result: tuple[Floats, Ints] = faiss().knn(queries, items, k, faiss().METRIC_INNER_PRODUCT)
        return result
    scores = []
    positions = []
    batch_count = min(len(queries), 1 + len(queries) * len(items) // SCORES_AT_ONCE)
    for batch in np.array_split(queries, batch_count):
        products = batch @ items.T
        best = top(products, k)
        positions.append(best)
        scores.append(take_along_rows(products, best))
    return np.concatenate(scores), np.concatenate(positions)
