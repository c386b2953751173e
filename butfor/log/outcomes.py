"""From enrolments, links and sales to what each person did within the horizon, and before enrolling.

Logging in comes after the arm is drawn, and mostly to buyers. So no rule here looks at the arm or drops a person, and
what describes someone before enrolment uses only the links that had arrived by then.
"""

from dataclasses import dataclass
from typing import Self

import polars as pl

from butfor.times import DAY, NEVER


def lookback(horizon: int) -> int:
    """How far before enrolment a person's earlier outcome reaches."""
    return max(horizon, 28 * DAY)


@dataclass(frozen=True)
class Cohort:
    """The people of an experiment, in the order of their enrolment."""

    people: pl.DataFrame  # `person` numbers them; their earliest enrolment's columns, and `crossed`
    ids: pl.DataFrame  # each `user_id` of theirs: `person`, `enrolled_at`, and whether it was `known` as theirs by then
    draws: dict[str, int]  # how often chance gave each arm, which no later link changes

    @classmethod
    def of(cls, enrolments: pl.DataFrame, links: pl.DataFrame) -> Self:
        """Enrolments have `user_id`, `arm` and `enrolled_at`, and links `anonymous_id`, `person_id`, `received_at`."""
        links = links.select("person_id", user_id="anonymous_id", linked_at="received_at")
        enrolments = (
            enrolments.join(links, on="user_id", how="left")
            .with_columns(pl.col("person_id").fill_null(pl.col("user_id")), pl.col("linked_at").fill_null(NEVER))
            .sort("enrolled_at", "user_id")
        )
        known_as = pl.when(pl.col("linked_at") <= pl.col("enrolled_at")).then("person_id").otherwise("user_id")
        draws = enrolments.filter(known_as.is_first_distinct()).group_by("arm").len()
        earliest = enrolments.with_columns(is_first=pl.col("person_id").is_first_distinct())
        firsts, later = earliest.filter("is_first"), earliest.filter(~pl.col("is_first"))
        crossed = later.join(firsts, on=["person_id", "arm"], how="anti")["person_id"]
        people = firsts.drop("is_first").with_columns(crossed=pl.col("person_id").is_in(crossed.implode()))
        people = people.with_row_index("person")

        first = people.select("person", "person_id", "enrolled_at", first_id="user_id", first_linked_at="linked_at")
        own = first.with_columns(user_id="person_id", linked_at=pl.lit(NEVER, pl.Int64))
        both_linked = pl.max_horizontal("linked_at", "first_linked_at") <= pl.col("enrolled_at")
        ids = pl.concat([own, first.join(links, on="person_id")]).select(
            "user_id", "person", "enrolled_at", known=(pl.col("user_id") == pl.col("first_id")) | both_linked
        )
        return cls(people.drop("user_id", "person_id", "linked_at"), ids, dict(draws.rows()))

    def outcomes(self, sales: pl.DataFrame, horizon: int) -> pl.DataFrame:
        """`people` with `conversion`, `count` and `revenue`, each of those as `earlier_…`, and `attributed`.

        `sales` are goal events and refunds: `user_id`, `timestamp`, `value`, `order_id` and whether it is `attributed`.
        """
        since = pl.col("timestamp") - pl.col("enrolled_at")
        theirs = (
            _net_of_refunds(sales)
            .join(self.ids, on="user_id")
            .filter(since.is_between(-lookback(horizon), horizon), pl.col("known") | (since >= 0))
            .with_columns(after=since >= 0)
        )
        first_line = pl.col("order_id").is_null() | pl.struct("person", "after", "order_id").is_first_distinct()
        orders, after = pl.col("orders"), pl.col("after")
        sums = {
            "count": orders * after,
            "revenue": pl.col("net") * after,
            "attributed": pl.col("value") * (after & pl.col("attributed")),
            "earlier_count": orders * ~after,
            "earlier_revenue": pl.col("value") * ~after,  # gross: a refund after enrolment might be the arm's doing
        }
        counted = theirs.with_columns(orders=((pl.col("value") >= 0) & first_line).cast(pl.Float64))
        totals = counted.select("person", **sums).group_by("person").sum()
        return (
            self.people.join(totals, on="person", how="left", maintain_order="left")
            .with_columns(pl.col(*sums).fill_null(0))
            .with_columns(
                conversion=(pl.col("count") > 0).cast(pl.Float64),
                earlier_conversion=(pl.col("earlier_count") > 0).cast(pl.Float64),
            )
        )


def _net_of_refunds(sales: pl.DataFrame) -> pl.DataFrame:
    """With `net`: each line's value, less its share of its order's refunds. Only a refund that matches no order stays
    a row."""
    sales, is_refund = sales.with_columns(pl.col("value").fill_null(0)), pl.col("value") < 0
    refunds = sales.filter(is_refund).group_by("order_id").agg(refunded=pl.sum("value"))
    orders = sales.filter(~is_refund).join(refunds, on="order_id").group_by("order_id")
    refunded = orders.agg(pl.first("refunded"), gross=pl.sum("value"), lines=pl.len())
    share = pl.when(pl.col("gross") > 0).then(pl.col("value") / pl.col("gross")).otherwise(1 / pl.col("lines"))
    return (
        sales.join(refunded, on="order_id", how="left")
        .filter(~is_refund | pl.col("refunded").is_null())
        .with_columns(net=pl.col("value") + (share * pl.col("refunded")).fill_null(0))
        .drop("refunded", "gross", "lines")
    )
