"""The scorer, and the features that a manifest names."""

from dataclasses import replace

import numpy as np
import orjson
import pytest

from butfor.errors import ButforError
from butfor.ids import UNKNOWN
from butfor.log.event import HistoryEvent
from butfor.model.blend import Blend
from butfor.model.manifest import Manifest
from butfor.model.model import OUTCOME
from butfor.model.registry import ModelVersion
from butfor.model.scorer import Scorer, UserBatch
from butfor.model.store import ModelStore
from butfor.organic.columns import COLUMNS_OF_0_8_0, ColumnNames
from butfor.organic.features import CURRENT_COLUMNS, FEATURES
from butfor.organic.organic import ITEM_FACTS, TABLES, ItemTables
from butfor.organic.signals import ORGANIC_SCORE
from butfor.policy.query import Query, Shopper
from butfor.policy.reasons import find_reasons
from butfor.policy.scoring import QueryScorer
from butfor.times import HOUR
from tests.support.models import catalogue_for, organic_model, vector_model

HISTORY = [HistoryEvent(HOUR, "purchase", "i3"), HistoryEvent(5 * HOUR, "view", "i8")]
QUERY = Query(Shopper("u1", HISTORY), 6 * HOUR)
EVERY_ITEM = np.arange(40)[None]


def logits_of(model):
    scorer = Scorer(model, catalogue_for(model))
    users = QueryScorer(scorer).users([QUERY])
    [logits] = scorer.logits([OUTCOME], scorer.features(users, EVERY_ITEM))
    return logits[0]


def with_columns(model, columns, **organic):
    facts = model.organic.facts.model_copy(update={"columns": columns})
    manifest = model.manifest.model_copy(update={"organic": facts})
    return replace(model, manifest=manifest, organic=replace(model.organic, facts=facts, **organic))


def older_and_equivalent(features, item_facts=ITEM_FACTS, tables=TABLES):
    """A model that stores only these columns, and one that stores all but has no use for the others."""
    model = organic_model()
    blends = {OUTCOME: Blend(signals={ORGANIC_SCORE: 0.8, "bought_before": -0.5}, intercept=-1)}
    model = replace(model, manifest=model.manifest.model_copy(update={"blends": blends}))
    network, stored = model.organic.network, model.organic.tables

    inputs = [FEATURES.index(name) for name in features]
    by_feature = {name: getattr(network, name)[inputs] for name in ("linear", "lowest", "highest", "first")}
    channels = stored.neighbours.values.take([TABLES.index(name) for name in tables], axis=1)
    facts = stored.item_facts.take([ITEM_FACTS.index(name) for name in item_facts], axis=1)
    older = with_columns(
        model,
        ColumnNames(features=features, item_facts=item_facts, tables=tables),
        network=replace(network, **by_feature),
        tables=ItemTables(replace(stored.neighbours, values=channels), facts),
    )
    is_used = np.isin(FEATURES, features)
    deaf = replace(network, linear=network.linear * is_used, first=network.first * is_used[:, None])
    return older, with_columns(model, CURRENT_COLUMNS, network=deaf)


def stored_and_loaded(butfor, model):
    with butfor.opened() as (settings, _):
        store = ModelStore(settings)
    folder, manifest = store.save(model, "test")
    return store.load(ModelVersion(7, folder, Manifest.parse(manifest.model_dump_json()), None, False, False))


def test_with_no_history_the_logit_is_the_inner_product_and_an_unknown_item_gets_the_prior():
    model = vector_model()
    tables, scorer = model.predictions[OUTCOME], Scorer(model, catalogue_for(model))
    features = scorer.features(UserBatch({OUTCOME: tables.users[:2]}), np.array([[5, UNKNOWN]] * 2))
    assert scorer.logits([OUTCOME], features)[0] == pytest.approx(tables.users[:2] @ tables.items[[5, -1]].T, abs=1e-6)


def test_an_item_that_only_the_model_has_can_be_scored_by_its_row():
    model = vector_model()
    tables, scorer = model.predictions[OUTCOME], Scorer(model, catalogue_for(vector_model(3)))
    rows = scorer.embeddings.rows_of_ids(["i1", "i30", "in neither"])[None]
    features = scorer.features(UserBatch({OUTCOME: tables.users[:1]}), np.array([[1, UNKNOWN, UNKNOWN]]), rows)
    assert scorer.logits([OUTCOME], features)[0][0] == pytest.approx(tables.items[[1, 30, -1]] @ tables.users[0])


def test_a_change_of_stock_shares_the_tables_and_one_of_attributes_does_not():
    model = organic_model()
    scorer = Scorer(model, catalogue_for(model))
    restocked = scorer.catalogue.changed([("i1", {"available": False, "value": 3, "attributes": {}})])
    described = scorer.catalogue.changed([("i1", {"attributes": {"colour": "pink"}})])
    assert scorer.over(restocked).neighbour_tables is scorer.neighbour_tables
    assert scorer.over(restocked).embeddings.catalogue is restocked
    assert scorer.over(described).neighbour_tables.content.describes(described)
    assert not scorer.neighbour_tables.content.describes(described)


def test_a_network_gets_the_features_that_its_manifest_names_in_their_order(butfor):
    older, equivalent = older_and_equivalent(FEATURES[::-3])
    assert logits_of(stored_and_loaded(butfor, older)) == pytest.approx(logits_of(equivalent), abs=1e-5)
    assert logits_of(older) != pytest.approx(logits_of(older_and_equivalent(FEATURES)[0]), abs=0.01)


def test_a_version_with_fewer_item_facts_and_neighbour_tables_scores_and_explains_by_those_it_has(butfor):
    features = ("item/price", "follows/last_step", "history/trending", "person/long_run/share", "own/visits")
    older, equivalent = older_and_equivalent(features, ("price", "trending"), ("follows", "person"))
    older = stored_and_loaded(butfor, older)
    assert logits_of(older) == pytest.approx(logits_of(equivalent), abs=1e-5)
    reasons = find_reasons(QUERY, range(40), QueryScorer(Scorer(older, catalogue_for(older))))
    assert "alike" not in {reason["kind"] for reason in reasons}


def test_a_version_with_the_current_columns_is_neither_copied_nor_rearranged(butfor):
    model = stored_and_loaded(butfor, organic_model())
    scorer = Scorer(model, catalogue_for(model))
    tables = scorer.neighbour_tables
    assert scorer.network is model.organic.network
    assert tables.tables.item_facts is model.organic.tables.item_facts
    assert tables.tables.neighbours.values is model.organic.tables.neighbours.values


def test_a_manifest_that_names_no_columns_has_those_of_release_0_8_0():
    document = orjson.loads(organic_model().manifest.model_dump_json())
    del document["organic"]["columns"]
    manifest = Manifest.parse(orjson.dumps(document).decode())
    assert manifest.organic.columns == COLUMNS_OF_0_8_0
    assert len(COLUMNS_OF_0_8_0.features) == 72
    assert manifest.unsupported_inputs() == []


@pytest.mark.parametrize(
    ("field", "described"), [("features", "feature"), ("item_facts", "item fact"), ("tables", "neighbour table")]
)
def test_a_version_that_names_a_column_which_this_butfor_lacks_is_refused(butfor, field, described):
    names = (*getattr(CURRENT_COLUMNS, field)[1:], "margin")
    newer = with_columns(organic_model(), CURRENT_COLUMNS.model_copy(update={field: names}))
    with pytest.raises(ButforError, match=rf"version 7 needs what this butfor lacks \({described} 'margin'\): upgrade"):
        stored_and_loaded(butfor, newer)


def test_a_version_that_weighs_a_signal_which_this_butfor_lacks_is_refused(butfor):
    model = organic_model()
    manifest = model.manifest.model_copy(update={"blends": {OUTCOME: Blend(signals={"mood": 1})}})
    with pytest.raises(ButforError, match="history signal 'mood'"):
        stored_and_loaded(butfor, replace(model, manifest=manifest))


def test_the_lists_of_a_page_share_their_user_only_under_one_version_and_basket():
    model, memo = organic_model(), {}
    catalogue = catalogue_for(model)

    def users(model, **fields):
        return QueryScorer(Scorer(model, catalogue)).users([QUERY._replace(memo=memo, **fields)])

    first = users(model)
    assert users(model) is first
    assert users(model, basket=["i2"]) is not first
    assert users(organic_model(seed=1, version=2)) is not first
