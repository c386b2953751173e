"""The layouts of Amazon Personalize's datasets, whose headers are in capitals."""

from butfor.files.layout import Layout, cell

ITEMS = Layout(
    name="personalize",
    kind="items",
    signs=["ITEM_ID", "GENRES|GENRE_L2|CATEGORY_L1|CATEGORY|PRICE|CREATION_TIMESTAMP"],
    exact_signs=True,
    columns={"value": cell("PRICE")},
    lists={"(?!.*(DESCRIPTION|TITLE|NAME)).*": "|"},  # any categorical field may have several values
)

INTERACTIONS = Layout(name="personalize", kind="events", signs=["USER_ID", "ITEM_ID", "TIMESTAMP"], exact_signs=True)
