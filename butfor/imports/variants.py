"""Which item each row of a catalogue file is about, where some rows are variants of others."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from butfor.imports.staging import Staged


@dataclass(frozen=True)
class Products:
    """A catalogue file's rows, each under the id of the item that it is part of."""

    rows: Staged
    orphans: pl.Series  # variants whose parent is not in the file, and which so cannot be shown
    disputed: dict[str, str]  # ids that several items claim, each with the one that keeps it

    @property
    def has_own_ids(self) -> bool:
        """Whether the file says which ids are aliases, so that its other ids are items whatever they were before."""
        return _has_own_ids(self.rows)


_NO_ALIASES = pl.DataFrame(schema={"alias_id": pl.String, "item_id": pl.String})


def as_products(rows: Staged, aliases: pl.DataFrame = _NO_ALIASES) -> Products:
    """`aliases` are those that are stored: each `alias_id` and its `item_id`."""
    orphans, moves = pl.Series(dtype=pl.String), aliases.select(item_id="alias_id", whole="item_id")
    if _has_own_ids(rows):
        moves = _parents(rows) if "parent" in rows.reader.sources else moves.clear()
        orphans = moves.filter(pl.col("whole").is_null())["item_id"]
    if moves.height:
        # An orphan that is known as an alias says too little of its item to be heard.
        rows = rows.restaged(_moved(rows, moves, unheard=orphans.filter(orphans.is_in(aliases["alias_id"].implode()))))
    return Products(rows, orphans, _disputed(rows) if _has_own_ids(rows) else {})


def _has_own_ids(rows: Staged) -> bool:
    return "alias_ids" in rows.reader.sources


def _parents(rows: Staged) -> pl.DataFrame:
    """Each variant's `item_id`, and that of the `whole` that its `parent` names, if that is in the file."""
    variants = pl.concat(frame.drop_nulls() for frame in rows.frames(["item_id", "parent"])).unique("item_id")
    wholes = (
        frame.filter(pl.col("parent").is_null()).select(whole="item_id", parent="parent_names").explode("parent")
        for frame in rows.frames(["item_id", "parent", "parent_names"])
    )
    named = pl.concat(frame.join(variants, on="parent", how="semi") for frame in wholes).unique("parent", keep="first")
    return variants.join(named, on="parent", how="left").drop("parent")


def _moved(rows: Staged, moves: pl.DataFrame, unheard: pl.Series) -> Iterator[pl.DataFrame]:
    """A variant's stock is that of a variant, and its id one of its item's aliases."""
    is_variant, is_orphan = pl.col("whole").is_not_null(), pl.col("whole").is_null() & pl.col("moves")
    aliases = (
        pl.concat_list(pl.col("alias_ids").fill_null([]), "item_id") if _has_own_ids(rows) else pl.col("alias_ids")
    )
    for frame in rows.frames():
        frame = frame.filter(~pl.col("item_id").is_in(unheard.implode()))
        met = moves.filter(pl.col("item_id").is_in(frame["item_id"].implode())).with_columns(moves=True)
        yield (
            frame.join(met, on="item_id", how="left", maintain_order="left")
            .with_columns(
                item_id=pl.coalesce("whole", "item_id"),
                alias_ids=pl.when(is_variant).then(aliases).otherwise("alias_ids"),
                available=pl.when(is_orphan).then(False).when(~is_variant).then("available"),
                variant_available=pl.coalesce(
                    "variant_available", pl.when(is_variant & ~pl.col("secondary").fill_null(False)).then("available")
                ),
                secondary=is_variant | pl.col("secondary"),
            )
            .drop("whole", "moves")
        )


def _disputed(rows: Staged) -> dict[str, str]:
    """An item's own id stays its own, and an alias goes to the first that claims it."""

    def claimed() -> Iterator[pl.DataFrame]:
        for frame in rows.frames(["item_id", "alias_ids"]):
            pairs = frame.explode("alias_ids").drop_nulls()
            yield pairs.filter(pl.col("alias_ids") != pl.col("item_id")).unique(maintain_order=True)

    # Hashes find the few that come twice, in a fraction of the memory.
    met = pl.concat([rows.distinct("item_id").hash(), *(frame["alias_ids"].hash() for frame in claimed())]).sort()
    twice = met.filter(met == met.shift()).implode()
    claims = pl.concat(frame.filter(pl.col("alias_ids").hash().is_in(twice)) for frame in claimed())
    own = rows.distinct("item_id").to_frame().join(claims, left_on="item_id", right_on="alias_ids", how="semi")
    rivals = pl.concat([own.with_columns(alias_ids="item_id"), claims.select("item_id", "alias_ids")]).unique(
        maintain_order=True
    )
    kept = rivals.filter(pl.col("alias_ids").is_duplicated()).unique("alias_ids", keep="first", maintain_order=True)
    return dict(kept.select("alias_ids", "item_id").rows())
