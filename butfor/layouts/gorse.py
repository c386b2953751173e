"""The layouts of Gorse's exports, as JSON Lines or as its older CSV."""

import polars as pl

from butfor.files.layout import Layout, cell, meaning, word

ITEMS = Layout(
    name="gorse",
    kind="items",
    signs=["ItemId", "IsHidden"],
    columns={"available": meaning(word("IsHidden"), true="false|0", false="true|1")},
    lists={"Categories|Labels": "|"},
)

FEEDBACK = Layout(
    name="gorse",
    kind="events",
    signs=["FeedbackType", "UserId", "ItemId"],
    columns={
        "timestamp": pl.when(~cell("Timestamp").str.starts_with("0001-")).then(cell("Timestamp")),  # Go's zero time
        "value": None,  # a count or a rating, and no money
    },
)
