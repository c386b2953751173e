"""Building the index that suits a catalogue, and measuring its recall before trusting it."""

import math

import faiss
import numpy as np

from butfor.arrays import Floats, Ints
from butfor.model.index import Index, Search
from butfor.model.manifest import IndexFacts
from butfor.model.scorer import Scorer

FLAT_UP_TO = 20_000  # items
WANTED_RECALL = 0.99
QUERIES = 400  # to tune on, and as many again to measure on
HEADS = (512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192)
NPROBES = (0, 1, 2, 4, 8, 16, 32, 64, 128)
PROBE_COST = 3  # an item in an opened list costs about this many scored in the head
IVF_COST = 2000  # and opening any at all, this many


def build_index(scorer: Scorer, seed: int) -> Index:
    items = np.ascontiguousarray(scorer.items[:-1])
    if len(items) > FLAT_UP_TO and (index := _approximate(scorer, items, seed)):
        return index
    flat = faiss.IndexFlatIP(items.shape[1])
    flat.add(items)
    return Index(IndexFacts(), flat)


def _approximate(scorer: Scorer, items: Floats, seed: int) -> Index | None:
    """The cheapest settings that reach the recall, if any do."""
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
    ivf = faiss.index_factory(width, f"IVF{lists},SQ8", faiss.METRIC_INNER_PRODUCT)
    ivf.cp.seed, ivf.cp.min_points_per_centroid = seed % 2**31, 1
    ivf.train(spread[rng.permutation(len(items))[: 64 * lists]])
    ivf.add(spread)

    tuning, measuring = users[:QUERIES], users[QUERIES : 2 * QUERIES]
    bars = [_tenth_best(queries, items) for queries in (tuning, measuring)]
    settings = [(head, nprobe) for head in HEADS for nprobe in NPROBES]
    costs = {nprobe: nprobe and IVF_COST + PROBE_COST * nprobe * len(items) / lists for nprobe in NPROBES}
    for head, nprobe in sorted(settings, key=lambda each: each[0] + costs[each[1]]):
        index = Index(IndexFacts(kind="ivf", head=head, nprobe=nprobe), ivf, promise, whitening)
        search = Search(index, scorer.items, np.arange(len(items)), items[:0])
        if _recall(search.best(tuning, 10), tuning, items, bars[0]) >= WANTED_RECALL:
            index.facts.recall = _recall(search.best(measuring, 10), measuring, items, bars[1])
            return index
    return None


def _tenth_best(queries: Floats, items: Floats) -> Floats:
    scores: Floats = faiss.knn(queries, items, 10, faiss.METRIC_INNER_PRODUCT)[0]
    return scores[:, -1:]


def _recall(found: Ints, queries: Floats, items: Floats, tenth_best: Floats) -> float:
    """By score, so that an item tied with the tenth is as good as it."""
    return float(np.mean(np.vecdot(items[found], queries[:, None]) >= tenth_best - 1e-5))
