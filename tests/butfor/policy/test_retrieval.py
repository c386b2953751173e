from dataclasses import replace

import numpy as np
import pytest

from butfor.arrays import sigmoid, top
from butfor.catalogue.catalogue import Catalogue
from butfor.ids import Ids
from butfor.model import folder
from butfor.model.index import SubsetSearch
from butfor.model.manifest import IndexFacts, Manifest, SearchEffort
from butfor.model.model import OUTCOME, Model
from butfor.model.tables import EmbeddingTables
from butfor.policy.eligibility import Eligibility
from butfor.policy.model_ranker import ModelRanker
from butfor.policy.query import Shopper
from butfor.policy.ranker import ItemsToScore
from butfor.policy.selection import plan_list, select
from butfor.settings import RewardRule
from butfor_trainer.fitting import indexing
from tests.support.policies import query_for

USERS, ITEMS, NEW = 100, 40_000, 3


@pytest.fixture(scope="module")
def ranker(tmp_path_factory):
    """Large enough for an approximate index, and read back from disk, memory-mapped."""
    rng = np.random.default_rng(0)
    sizes = rng.lognormal(-1, 0.5, (ITEMS + 1, 1))
    items = np.column_stack([rng.normal(size=(ITEMS + 1, 31)) * sizes / 2, rng.normal(-5, 0.5, ITEMS + 1)]).astype("f")
    users = np.column_stack([rng.normal(size=(USERS + 1, 31)) * 0.8 ** np.arange(31), np.ones(USERS + 1)]).astype("f")
    predictions = {OUTCOME: EmbeddingTables(users, items)}
    index = indexing.build_index(predictions[OUTCOME], seed=0)
    manifest = Manifest(
        method="auto", seed=0, created_at=0, watermark=0, reward=RewardRule(("click",), 1), calibrated=False
    )
    ids = [Ids.of([str(n) for n in range(count)]) for count in (USERS, ITEMS)]
    path = tmp_path_factory.mktemp("model")
    manifest = folder.write_model(Model(manifest, *ids, predictions, {OUTCOME: index}), path)
    tastes, sizes = items[:, 0].tolist(), np.linalg.norm(items[:, :-1], axis=1).tolist()

    def patch(n):
        row = min(n, ITEMS)
        return {"value": 1 + n % 5, "attributes": {"lot": n % 1000, "taste": tastes[row], "size": sizes[row]}}

    described = [(str(n), patch(n)) for n in rng.permutation(ITEMS + NEW).tolist()]
    return ModelRanker(folder.read_model(path, manifest, 1), Catalogue().changed(described))


def rankings(ranker, request):
    """Each user's list for the same request, among one set of eligible items."""
    eligibility = Eligibility(ranker.scorer.catalogue)
    query = query_for(request, at=0)
    eligible = eligibility.for_query(query)
    plans = [plan_list(query._replace(user=Shopper(str(row))), eligible, eligibility) for row in range(USERS)]
    return select(plans, ranker, eligibility)


def test_a_large_catalogue_gets_an_approximate_index_of_measured_recall(ranker):
    facts = ranker.model.indexes[OUTCOME].facts
    assert facts.kind == "ivf"
    assert facts.recall >= 0.97
    assert isinstance(ranker.model.predictions[OUTCOME].items.base, np.memmap)


def test_an_index_that_cannot_reach_its_recall_gives_way_to_exact_search(ranker, monkeypatch):
    monkeypatch.setattr(indexing, "WANTED_RECALL", 1.01)
    monkeypatch.setattr(indexing, "NPROBES", (1,))
    assert indexing.build_index(ranker.model.predictions[OUTCOME], seed=0).facts.kind == "flat"


def test_the_ivf_index_finds_what_the_exact_tier_lacks(ranker):
    index, scorer = ranker.model.indexes[OUTCOME], ranker.model.predictions[OUTCOME]
    truth = top(scorer.users @ scorer.items[:-1].T, 10)

    def recall(nprobe):
        tuned = replace(index, facts=IndexFacts(kind="ivf", efforts=[SearchEffort(exact=32, nprobe=nprobe)]))
        found = SubsetSearch(tuned, scorer.items, np.arange(ITEMS), scorer.items[:0]).best(scorer.users, 10)
        return np.mean([np.isin(best, rows).mean() for best, rows in zip(truth, found, strict=True)])

    assert recall(0) < 0.7 < 0.97 < recall(128)


@pytest.mark.parametrize("k", [10, 100])
@pytest.mark.parametrize(
    "request_",
    [
        {},
        {"filter": {"lot": {"lt": 500}}},
        {"filter": {"lot": {"any": 7}}},
        {"filter": {"size": {"lt": 1.3}}},  # none of the most promising
        {"filter": {"taste": {"lt": 0}}},
        {"exclude": [str(n) for n in range(5000)]},
        {"candidates": ["1", "2", str(ITEMS + 1)], "exclude": ["2"]},
    ],
)
def test_retrieval_agrees_with_brute_force(ranker, request_, k):
    ranked = rankings(ranker, request_ | {"k": k})
    eligible = ranked[0].plan.eligible
    indices = np.array(eligible.among(eligible.base.indices))
    scores = ranker.model.predictions[OUTCOME].users[:USERS] @ ranker.scorer.embeddings.items(OUTCOME, indices).T
    truth = indices[top(scores, k)]
    lists = [each.items for each in ranked]
    assert all(len(set(found) & set(indices)) == truth.shape[1] == len(found) for found in lists)
    assert np.mean([np.isin(best, found).mean() for best, found in zip(truth, lists, strict=True)]) >= 0.97
    assert all(np.all(np.diff(each.scores) <= 1e-6) for each in ranked)
    assert [each.scores for each in ranked] == ranker.score(
        [ItemsToScore(each.plan.query, each.items) for each in ranked]
    )


@pytest.mark.parametrize("favoured", [{"lot": {"lt": 200}}, {"size": {"lt": 1.2}}, {"lot": {"any": 7}}])
def test_so_it_does_under_a_boost(ranker, favoured):
    ranked = rankings(ranker, {"boosts": [{"filter": favoured, "factor": 30}]})
    indices = ranked[0].plan.eligible.base.indices
    scores = sigmoid(
        ranker.model.predictions[OUTCOME].users[:USERS] @ ranker.scorer.embeddings.items(OUTCOME, indices).T
    )
    truth = top(scores * ranked[0].plan.boosting.factors, 10)
    assert np.mean([np.isin(best, each.items).mean() for best, each in zip(truth, ranked, strict=True)]) >= 0.97
