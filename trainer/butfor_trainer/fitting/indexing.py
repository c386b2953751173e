"""Building the index that suits a catalogue, and measuring its recall before trusting it."""

import math
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import product

import numpy as np

from butfor.arrays import Floats, Ints
from butfor.model.faiss_library import faiss, is_kept_apart, nearest
from butfor.model.index import Index, Search
from butfor.model.manifest import IndexFacts, SearchEffort
from butfor.model.tables import EmbeddingTables

FLAT_UP_TO = 20_000  # items
WANTED_RECALL = 0.99
QUERIES = 400  # to tune on, and as many again to measure on
SKIPPED = (0, 200, 1000, 5000, 25_000)  # and a third of all
TIERS = (512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192)
NPROBES = (0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512)
PROBE_COST = 3  # an item in an opened list costs about this many in the exact tier
IVF_COST = 2000  # and opening any at all, this many


def build_index(scorer: EmbeddingTables, seed: int) -> Index:
    """An approximate index where that is faster at the wanted recall, and else an exact one."""
    if is_kept_apart():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
            return other.submit(_as_bytes, scorer, seed).result()
    items = np.ascontiguousarray(scorer.items[:-1])
    if len(items) > FLAT_UP_TO:
        index = _approximate(scorer, items, seed)
        if index.facts.efforts[0].nprobe < index.faiss.nlist:  # else it saves nothing
            return index
    flat = faiss().IndexFlatIP(items.shape[1])
    flat.add(items)
    return Index(IndexFacts(), flat)


def _as_bytes(scorer: EmbeddingTables, seed: int) -> Index:
    index = build_index(scorer, seed)
    return replace(index, faiss=faiss().serialize_index(index.faiss))


def _approximate(scorer: EmbeddingTables, items: Floats, seed: int) -> Index:
    rng = np.random.default_rng(seed)
    users = scorer.users[rng.integers(len(scorer.users), size=20_000)]
    # In the space where users' vectors have unit second moments, the distance between two items
    # is the typical gap between their scores. That is what the clusters should keep small.
    moments, axes = np.linalg.eigh(users.T.astype(np.float64) @ users / len(users))
    roots = np.sqrt(moments + 1e-6 * moments.max())
    spread = (items - items.mean(axis=0)) @ (axes * roots).astype(np.float32)
    whitening = (axes / roots).astype(np.float32)

    means = spread @ (users @ whitening).mean(axis=0)
    deviations = np.sqrt(np.maximum(np.vecdot(spread, spread) - means**2, 0))
    promise = np.argsort(-(means + 3 * deviations)).astype(np.int32)

    width, lists = items.shape[1], round(2 * math.sqrt(len(items)))
    ivf = faiss().index_factory(width, f"IVF{lists},SQ8", faiss().METRIC_INNER_PRODUCT)
    ivf.cp.seed, ivf.cp.min_points_per_centroid = seed % 2**31, 1
    ivf.train(spread[rng.permutation(len(items))[: 64 * lists]])
    ivf.add(spread)

    return _tuned(Index(IndexFacts(kind="ivf"), ivf, promise, whitening), scorer.items, promise, users)


def _tuned(index: Index, items: Floats, promise: Ints, users: Floats) -> Index:
    """With the cheapest effort that reaches the recall, for each number of items that a filter may shun."""
    tuning, measuring, lists = users[:QUERIES], users[QUERIES : 2 * QUERIES], index.faiss.nlist

    def cost(option: tuple[int, int]) -> float:
        exact, nprobe = option
        return exact + (IVF_COST + PROBE_COST * nprobe * len(promise) / lists if nprobe else 0)

    def recall(efforts: list[SearchEffort], rows: Ints, queries: Floats, tenth_best: Floats) -> float:
        """By score, so that an item tied with the tenth is as good as it."""
        trial = replace(index, facts=IndexFacts(kind="ivf", efforts=efforts))
        found = Search(trial, items, rows, items[:0]).best(queries, 10)
        return float(np.mean(np.vecdot(items[found], queries[:, None]) >= tenth_best - 1e-5))

    options, efforts = sorted(product(TIERS, (n for n in NPROBES if n < lists)), key=cost), []
    for skipped in (*(n for n in SKIPPED if n < len(promise) // 3), len(promise) // 3):
        rows = np.sort(promise[skipped:])
        tenth_best = _tenth_best(tuning, items[rows])
        while options:  # a harder search takes no less than the one before
            effort = SearchEffort(skipped=skipped, exact=options[0][0], nprobe=options[0][1])
            if recall([effort], rows, tuning, tenth_best) >= WANTED_RECALL:
                break
            del options[0]
        efforts.append(effort if options else SearchEffort(skipped=skipped, exact=TIERS[-1], nprobe=lists))
    measured = recall(efforts, np.arange(len(promise)), measuring, _tenth_best(measuring, items[:-1]))
    return replace(index, facts=IndexFacts(kind="ivf", efforts=efforts, recall=measured))


def _tenth_best(queries: Floats, items: Floats) -> Floats:
    return nearest(queries, items, 10)[0][:, -1:]
