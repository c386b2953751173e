"""Deciding which item each row of a catalogue file is about, where some rows are variants of others."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from butfor.imports.staging import StagedRows

_NO_ALIASES = pl.DataFrame(schema={"alias_id": pl.String, "item_id": pl.String})


@dataclass(frozen=True)
class ProductRows:
    """A catalogue file's rows, each under the id of the item that it is part of.

    Attributes:
        rows: The rows. A variant's has its product's `item_id`.
        orphans: The ids of the variants whose product is not in the file, and which therefore cannot be shown.
        disputed: For each id that several items claim, the item that keeps it.
    """

    rows: StagedRows
    orphans: pl.Series
    disputed: dict[str, str]

    @property
    def states_aliases(self) -> bool:
        """Whether the file has `alias_ids`, the further ids by which an item is known, such as its variants' SKUs.

        If it has, the file's other ids are items of their own, even if they were aliases before.
        """
        return _states_aliases(self.rows)


def resolve_variants(rows: StagedRows, stored_aliases: pl.DataFrame = _NO_ALIASES) -> ProductRows:
    """Put each variant's row in a file of items under the id of its product.

    In a file that has `alias_ids`, a row is a variant if it names a `parent`. In any other, a row is a variant if its
    id is among the `stored_aliases`, which has an `alias_id` and its `item_id` in each row.
    """
    orphans = pl.Series(dtype=pl.String)
    variants = stored_aliases.select(item_id="alias_id", product_id="item_id")
    if _states_aliases(rows):
        variants = _find_products_of_variants(rows) if "parent" in rows.reader.sources else variants.clear()
        orphans = variants.filter(pl.col("product_id").is_null())["item_id"]
    if variants.height:
        # An orphan that is known as an alias says too little about its item, so its row is dropped.
        dropped_ids = orphans.filter(orphans.is_in(stored_aliases["alias_id"].implode()))
        rows = rows.derive(_move_to_products(rows, variants, dropped_ids))
    disputed = _settle_disputed_ids(rows) if _states_aliases(rows) else {}
    return ProductRows(rows, orphans, disputed)


def _states_aliases(rows: StagedRows) -> bool:
    return "alias_ids" in rows.reader.sources


def _find_products_of_variants(rows: StagedRows) -> pl.DataFrame:
    """Return each variant's `item_id`, and the `product_id` that its `parent` names, or null if the file lacks that."""
    variants = pl.concat(frame.drop_nulls() for frame in rows.frames(["item_id", "parent"])).unique("item_id")
    named_products = []
    for frame in rows.frames(["item_id", "parent", "parent_names"]):
        products = frame.filter(pl.col("parent").is_null())
        by_name = products.select(product_id="item_id", parent="parent_names").explode("parent")
        named_products.append(by_name.join(variants, on="parent", how="semi"))
    product_by_name = pl.concat(named_products).unique("parent", keep="first")
    return variants.join(product_by_name, on="parent", how="left").drop("parent")


def _move_to_products(rows: StagedRows, variants: pl.DataFrame, dropped_ids: pl.Series) -> Iterator[pl.DataFrame]:
    """Yield the rows with each variant's under its `product_id`, as a secondary row, and each orphan unavailable.

    A variant's `available` becomes `variant_available`, and its id becomes one of its product's aliases.
    """
    is_variant = pl.col("product_id").is_not_null()
    is_orphan = pl.col("product_id").is_null() & pl.col("in_variants")
    variants_stock = pl.when(is_variant & ~pl.col("secondary").fill_null(False)).then("available")
    variants_aliases = pl.col("alias_ids")
    if _states_aliases(rows):
        variants_aliases = pl.concat_list(variants_aliases.fill_null([]), "item_id")
    for frame in rows.frames():
        frame = frame.filter(~pl.col("item_id").is_in(dropped_ids.implode()))
        in_frame = variants.filter(pl.col("item_id").is_in(frame["item_id"].implode())).with_columns(in_variants=True)
        yield (
            frame.join(in_frame, on="item_id", how="left", maintain_order="left")
            .with_columns(
                item_id=pl.coalesce("product_id", "item_id"),
                alias_ids=pl.when(is_variant).then(variants_aliases).otherwise("alias_ids"),
                available=pl.when(is_orphan).then(False).when(~is_variant).then("available"),
                variant_available=pl.coalesce("variant_available", variants_stock),
                secondary=is_variant | pl.col("secondary"),
            )
            .drop("product_id", "in_variants")
        )


def _settle_disputed_ids(rows: StagedRows) -> dict[str, str]:
    """Return the item that keeps each id which several claim: the one whose own id it is, or else the first."""
    item_ids = rows.distinct("item_id")
    # Hashes find the few ids that come twice, in a fraction of the memory.
    alias_hashes = (claims["alias_ids"].hash() for claims in _alias_claims(rows))
    hashes = pl.concat([item_ids.hash(), *alias_hashes]).sort()
    is_repeated = pl.col("alias_ids").hash().is_in(hashes.filter(hashes == hashes.shift()).implode())
    claims = pl.concat(claims.filter(is_repeated) for claims in _alias_claims(rows))

    claimed_items = item_ids.to_frame().join(claims, left_on="item_id", right_on="alias_ids", how="semi")
    own_claims = claimed_items.with_columns(alias_ids="item_id")
    rivals = pl.concat([own_claims, claims.select("item_id", "alias_ids")]).unique(maintain_order=True)
    winners = rivals.filter(pl.col("alias_ids").is_duplicated()).unique("alias_ids", keep="first", maintain_order=True)
    return dict(winners.select("alias_ids", "item_id").rows())


def _alias_claims(rows: StagedRows) -> Iterator[pl.DataFrame]:
    """Yield each `item_id` with each of its `alias_ids` in a row of its own, leaving out an item's own id."""
    for frame in rows.frames(["item_id", "alias_ids"]):
        pairs = frame.explode("alias_ids").drop_nulls()
        yield pairs.filter(pl.col("alias_ids") != pl.col("item_id")).unique(maintain_order=True)
