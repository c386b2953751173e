"""The names of an organic model's columns, which a version's manifest records.

Because a version names its own columns, adding a feature, an item fact or a neighbour table needs no new model format.
An older version keeps working with the columns that it has. A name must therefore never change its meaning: give a
feature a new name when its formula changes.
"""

from itertools import product

from pydantic import BaseModel, ConfigDict


class ColumnNames(BaseModel):
    """The names of the columns of one organic model's stored arrays, each in the order in which they are stored."""

    model_config = ConfigDict(frozen=True)

    features: tuple[str, ...]  # the inputs of the scoring network
    item_facts: tuple[str, ...]  # the columns of `ItemTables.item_facts`
    tables: tuple[str, ...]  # the channels of `ItemTables.neighbours`


def _columns_of_release_0_8_0() -> ColumnNames:
    """Return the columns that release 0.8.0 stored. They are spelled out here because they must never change."""
    tables = ("person", "visit", "follows", "two_steps", "alike")
    decays = ("last_step", "last_visit", "long_run")
    own = (
        *decays,
        *("this_step", "visits", "recent_visits", "7_days", "30_days", "120_days"),
        *("kind_0", "kind_1", "kind_2", "kind_3"),
    )
    person = ("events", "visits", "in_a_visit", "days_away", "last_step_size", "last_visit_steps")
    item_facts = (
        *("trending", "in_season", "popular", "tried", "unsold"),
        *("repeated", "returned_to", "new", "price", "goes_with_any"),
    )
    features = (
        *(f"{table}/{decay}" for table, decay in product(tables, decays)),
        *(f"{table}/{decay}/share" for table, decay in product(tables, decays)),
        *(f"own/{name}" for name in own),
        *(f"alike/{decay}/exact" for decay in decays),
        *(f"item/{name}" for name in item_facts),
        *(f"history/{name}" for name in (*person, *item_facts)),
    )
    return ColumnNames(features=features, item_facts=item_facts, tables=tables)


# What a manifest means when it names no columns, as those of release 0.8.0 do not.
COLUMNS_OF_0_8_0 = _columns_of_release_0_8_0()
