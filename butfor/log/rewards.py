"""From logged lists and events to impressions and their rewards.

A served impression's reward is derived on reading, so events may come late, twice or out of order.
"""

import polars as pl


def unroll(lists: pl.DataFrame) -> pl.DataFrame:
    """From a row for each recommendation to a row for each impression. One is `fixed` if no draw could have moved it,
    as a pinned one; `drawn_for` counts its list's other positions."""
    uniform = pl.col("explored") & (pl.coalesce("pool", "eligible") >= 2 * pl.col("drawn_for"))
    shortlisted = pl.when(pl.col("explored") & pl.col("from_shortlist")).then(pl.lit("shortlist"))
    return (
        lists.unnest("items")
        .drop("displaced", "reranked")
        .with_columns(k=pl.col("item_id").list.len())
        .filter(pl.col("k") > 0)
        .with_columns(
            position=pl.int_ranges(1, pl.col("k") + 1), drawn_for=pl.col("k") - pl.col("fixed").list.len().fill_null(0)
        )
        .explode("item_id", "propensity", "explored", "position")
        .with_columns(source=shortlisted.when(uniform).then(pl.lit("uniform")).otherwise(pl.lit("control")))
        .with_columns(pl.col("fixed", "boosted").list.contains(pl.col("position")).fill_null(False))
        .drop("from_shortlist", "pool")
    )


def attribute(shown: pl.DataFrame, nearby: pl.DataFrame, as_of: int) -> pl.DataFrame:
    """Add `reward` to whole lists' impressions in time order, each with its attribution `window`.

    An event that names a recommendation rewards its item there, even if a browser's slow clock
    dates it a little earlier. One that names none rewards every impression whose window holds it:
    crediting only the last would split the credit of ranked items, which recur, and not of explored
    ones.
    """
    named = nearby.group_by("recommendation_id", "item_id").agg(named_at=pl.min("timestamp"))
    unnamed = nearby.filter(pl.col("recommendation_id").is_null())
    closes = pl.col("timestamp") + pl.col("window")
    rewarded = (pl.min_horizontal("named_at", "next_at") <= closes).fill_null(False)
    has_any = pl.col("recommendation_id").is_in(named["recommendation_id"].implode())
    has_any |= pl.col("user_id").is_in(unnamed["user_id"].implode())
    # Most lists have no event, and are told by their first row alone.
    firsts, rows = (
        shown["position"] == 1,
        shown.select("recommendation_id", "user_id", "item_id", "timestamp", "window"),
    )
    answered = rows.filter(firsts).select(has_any).to_series().gather(firsts.cum_sum() - 1)
    hits = (
        with_next_event(rows.with_row_index().filter(answered), unnamed)
        .join(named, on=["recommendation_id", "item_id"], how="left", maintain_order="left")
        .filter(rewarded)
    )
    rewards = pl.zeros(shown.height, pl.Int64, eager=True).scatter(hits["index"], 1)
    return shown.with_columns(reward=pl.when(closes <= as_of).then(rewards))


def with_next_event(rows: pl.DataFrame, candidates: pl.DataFrame) -> pl.DataFrame:
    """Add `next_at` to rows in time order: when the user next had an event on the item."""
    later = candidates.select("user_id", "item_id", next_at="timestamp").sort("next_at")
    return rows.join_asof(
        later,
        left_on="timestamp",
        right_on="next_at",
        by=["user_id", "item_id"],
        strategy="forward",
        check_sortedness=False,
    )


def with_from_baseline(shown: pl.DataFrame, lists: pl.DataFrame) -> pl.DataFrame:
    """Add `from_baseline` to the impressions of these lists: whether the caller's old recommender chose the item.

    With no model, arm `model` fills the caller's list up with popular items, which are butfor's own
    choice. Such a list has its request, which names the caller's items, in `filled_request`.
    """
    theirs = pl.col("filled_request").str.json_decode(pl.Struct({"baseline": pl.List(pl.String)})).struct["baseline"]
    fill = pl.col("items").struct["item_id"].list.set_difference(theirs)
    filled = (
        lists.drop_nulls("filled_request").select("recommendation_id", item_id=fill, is_fill=True).explode("item_id")
    )
    from_baseline = pl.col("ranker").eq_missing("baseline") & ~pl.col("explored") & ~pl.col("fixed")
    if filled.is_empty():
        return shown.with_columns(from_baseline=from_baseline)
    marked = shown.join(filled, on=["recommendation_id", "item_id"], how="left", maintain_order="left")
    return marked.with_columns(from_baseline=from_baseline & pl.col("is_fill").is_null()).drop("is_fill")
