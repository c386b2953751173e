"""Hand-built model versions in an installation, for tests of what commands, routes and pages say of them."""

from dataclasses import replace

import polars as pl

from butfor.model.store import ModelStore
from butfor.reports.caused import CausedSales, Estimate, ItemShift, PlacementReadiness, RoleEffect
from butfor.times import now
from butfor_trainer.publishing import publish
from tests.support.models import caused_model

TOO_FEW = PlacementReadiness(
    placement="email", ready=False, expected_gain=None, lists_needed=12_000, lists=900, sales=6
)
CAUSED_SALES = CausedSales(
    objective="incremental_value",
    roles=[
        RoleEffect(
            role=role,
            replaced=Estimate(estimate=replaced, low=replaced - margin, high=replaced + margin),
            learned=0.5,
            share_by_outcome=before,
            share_by_cause=after,
        )
        for role, replaced, margin, before, after in (
            ("own", 1.0, 0.2, 0.25, 0.02),
            ("best_seller", 0.85, 0.6, 0.05, 0.03),
            ("alternative", 0.7, 0.15, 0.62, 0.18),
            ("add_on", 0.3, 0.1, 0.08, 0.77),
        )
    ],
    shown_more=[
        ItemShift(item_id="i7", share_by_outcome=0.004, share_by_cause=0.31, take=0.012, value=8, displaced=2.4)
    ],
    shown_less=[ItemShift(item_id="i39", share_by_outcome=0.4, share_by_cause=0, take=0.02, value=40, displaced=38.2)],
)


def described_model():
    """Return a model of caused sales that is ready at `home`, in doubt at `cart`, and has too few sales at `email`."""
    model = caused_model(ready=["home"], waiting=["cart"])
    stated = {"placements": [*model.manifest.placements, TOO_FEW], "caused_sales": CAUSED_SALES, "created_at": now()}
    return replace(model, manifest=model.manifest.model_copy(update=stated))


def install(butfor, model):
    """Import a model's items, of which item n is titled "Thing n" and has the value n + 1, and register the model."""
    numbers = range(len(model.items))
    items = {"item_id": list(model.items), "title": [f"Thing {n}" for n in numbers], "value": [n + 1 for n in numbers]}
    butfor.load("items", pl.DataFrame(items))
    register(butfor, model)
    return butfor


def register(butfor, model):
    """Store a model as the next version, and return its number. It becomes the active one only if there is none."""
    with butfor.opened() as (settings, database):
        return publish(database, ModelStore(settings), model, promotion="scheduled", compared_with=None).version
