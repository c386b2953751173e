"""The log reader. Training, lift, off-policy evaluation, drift, popularity and exports all ask it.

It streams rows, with duplicates left out, each `user_id` replaced by its person's, and each alias by its item's id.
Questions that need fewer rows (`counts`, `cohorts`, `attribution`, `samples` and `lookups`) are in this
package's other modules, and run through a reader too.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import polars as pl
from sqlalchemy import ColumnElement, Subquery, case, func, select, union

from butfor.database.frames import Frames, Rows
from butfor.database.rows import among
from butfor.database.schema import changesets
from butfor.log.duplicates import COLUMNS as DUPLICATE_COLUMNS
from butfor.log.duplicates import are_duplicates, fingerprints
from butfor.log.resolver import Resolver
from butfor.log.responses import Responses
from butfor.log.rewards import attribute, unroll, with_from_baseline
from butfor.log.tables import IMPORTED
from butfor.log.views import (
    dated,
    enrolments,
    events,
    imported_impressions,
    imported_since,
    links,
    of_types,
    recommendations,
    refunds,
    typed_as,
    window,
)
from butfor.settings import RewardRule
from butfor.times import NEVER

EVENT_COLUMNS = "user_id", "item_id", "type", "value", "timestamp", "event_id", "order_id", "recommendation_id"
IMPRESSION_COLUMNS = (
    *("recommendation_id", "timestamp", "user_id", "item_id", "position", "propensity"),
    *("explored", "source", "placement", "arm", "model_version", "reward"),
)
_LIST_COLUMNS = (
    *("recommendation_id", "timestamp", "user_id", "placement", "arm", "model_version"),
    *("ranker", "within_candidates", "eligible", "items"),
)
_LISTS_AT_ONCE = 20_000


class LogReader(Resolver):
    """The log as it stood at the instant `until`.

    Events and impressions come with `logged_at`, the time from which a training run knew of them, and all rows with
    the columns of `as_people`. Impressions keep the id that they were logged with as `sent_item_id`.
    """

    def events(self, arrived_since: int | None = None) -> Frames:
        """Events as they were sent, oldest first, with EVENT_COLUMNS and `anonymous_id`."""
        as_sent = {
            "timestamp": events.c.sent_time,
            "user_id": func.nullif(events.c.user_id, events.c.anonymous_id, type_=events.c.user_id.type),
        }
        query = select(*(as_sent.get(name, events.c[name]).label(name) for name in (*EVENT_COLUMNS, "anonymous_id")))
        if arrived_since is not None:
            query = query.where(_arrived(events, arrived_since))
        return self.without_duplicates(lambda rows: self.in_order(rows, *events.c["sent_time", "event_id"]), query)

    def item_events(self, types: Sequence[str], since: int, *, columns: Sequence[str] = EVENT_COLUMNS) -> Frames:
        """Events of these types that name an item and are no refunds, in no order."""
        return self._events(columns, of_types(types) & events.c.item_id.is_not(None), since, dated(since, self.until))

    def history_events(self, since: int, types: Sequence[str] | None = None) -> Frames:
        """What histories are made of, in no order: events that name an item, and refunds; or only the events of
        some `types`. Imported ones, which have a `batch_id`, count whatever their time."""
        named = events.c.item_id.is_not(None)
        counts = named & of_types(types) if types else (named | refunds()) & ~typed_as(["rendered"])
        columns = [name for name in EVENT_COLUMNS if name != "event_id"]
        return self._events(
            [*columns, "batch_id"], counts, since, dated(since, self.until) | events.c.batch_id.is_not(None)
        )

    def imported_impressions(
        self, columns: Sequence[str] = IMPRESSION_COLUMNS, *, explorable: bool = False, arrived_since: int | None = None
    ) -> Frames:
        """In the order of their files. `explorable` keeps those whose propensity says that chance had a part."""
        view = imported_impressions
        query = select(*view.c[(*columns, "batch_id")])
        if explorable:
            query = query.where(view.c.propensity.is_not(None), view.c.arm.is_(None) | (view.c.propensity < 1))
        if arrived_since is not None:
            query = query.where(imported_since(view, arrived_since - 1))
        imported_at = self._imported_at()
        in_order = self.in_order(query, view.c.batch_id, view.c.line, shared_since=0)
        frames = (self.resolved(frame.with_columns(sent_item_id="item_id")) for frame in in_order)
        return (frame.with_columns(logged_at=imported_at).drop("batch_id") for frame in frames)

    def served_impressions(
        self,
        rule: RewardRule,
        since: int = 0,
        *,
        explorable: bool = False,
        closed: bool = False,
        extra: Sequence[str] = (),
    ) -> Frames:
        """What the service showed, oldest first. `reward` is null while the window is open.

        They have IMPRESSION_COLUMNS, those of `unroll`, `within_candidates`, `from_baseline` (the caller's old
        recommender chose it) and the `extra` columns of their recommendation. `explorable` keeps the lists that could
        have explored, and `closed` those whose window has closed.
        """
        view = recommendations
        filled = (view.c.arm == "model") & (view.c.ranker == "baseline")
        query = select(*view.c[(*_LIST_COLUMNS, *extra)], case((filled, view.c.request)).label("filled_request"))
        query = query.add_columns(window(rule.window).label("window")).where(view.c.timestamp >= since)
        if explorable:
            query = query.where(view.c.epsilon > 0)
        if closed:
            query = query.where(view.c.timestamp + window(rule.window) <= self.until)

        for logged, responses in self._lists(query, since, rule):
            lists = logged.filter("rendered").drop("rendered")
            shown = with_from_baseline(unroll(lists.drop("filled_request")), lists)
            shown = self.as_items(shown.with_columns(logged_at="timestamp", sent_item_id="item_id"))
            yield attribute(shown, responses.near(lists), self.until)

    def recommendations(self, rule: RewardRule, since: int, extra: Sequence[str] = ()) -> Frames:
        """Whole lists, oldest first, with their `items`, the `extra` columns, and whether they were
        `rendered`."""
        view = recommendations
        query = select(*view.c[(*_LIST_COLUMNS, *extra)]).where(view.c.timestamp >= since)
        return (lists for lists, _ in self._lists(query, since, rule))

    def start_of_latest(self, count: int) -> int:
        """The instant from which there are only this many recommendations; 0 if there are no more in all."""
        time = recommendations.c.timestamp
        floor = self.execute(select(time).order_by(time.desc()).offset(count).limit(1)).scalar()
        if not (files := self.archive.files_for(select(time).where(time > (floor or NEVER)))):
            return 0 if floor is None else int(floor) + 1
        starts = [file.least["timestamp"] for file in reversed(files)]
        for start in *(starts[2**n - 1] for n in range(len(starts).bit_length())), NEVER:  # ever more of the files
            times = self.frame(select(time).where(time >= max(start, floor or NEVER))).to_series()
            if len(times) > count:
                return int(times.sort(descending=True)[count]) + 1
        return 0

    def enrolments(self, since: int | None = None) -> Frames:
        """Each person's one, under the id that made it: by experiment, then oldest first."""
        query = select(*enrolments.c["experiment", "user_id", "arm", "enrolled_at"])
        of_linked = enrolments.c.user_id.in_(union(select(links.c.anonymous_id), select(links.c.person_id)))
        rivals = self.as_people(self.frame(query.where(of_linked)).sort("enrolled_at", "user_id"))
        later = rivals.filter(~pl.struct("experiment", "user_id").is_first_distinct()).with_columns(user_id="sent_id")
        query = query if since is None else query.where(enrolments.c.enrolled_at >= since)
        frames = self.in_database(query.order_by(*enrolments.c["experiment", "enrolled_at", "user_id"]))
        return (frame.join(later, on=["experiment", "user_id"], how="anti", maintain_order="left") for frame in frames)

    def links(self, arrived_since: int | None = None) -> Frames:
        """Those that hold, oldest first."""
        query = select(*links.c["anonymous_id", "user_id", "timestamp"])
        query = query if arrived_since is None else query.where(_arrived(links, arrived_since))
        return self.in_database(query.order_by(links.c.timestamp, links.c.anonymous_id))

    def _lists(self, query: Rows, since: int, rule: RewardRule) -> Iterator[tuple[pl.DataFrame, Responses]]:
        """With whether each counts as `rendered`."""
        key, responses = recommendations.c["timestamp", "recommendation_id"], None
        for lists in map(self.as_people, self.in_order(query, *key, rows=_LISTS_AT_ONCE, shared_since=since)):
            responses = responses or Responses(self, rule, lists["timestamp"][0] if lists.height else self.until)
            yield lists.with_columns(rendered=responses.rendered(lists)), responses

    def _events(
        self, columns: Sequence[str], kind: ColumnElement[bool], since: int, period: ColumnElement[bool]
    ) -> Frames:
        query = select(*events.c[tuple(dict.fromkeys([*columns, "received_at", "batch_id"]))]).where(kind, period)
        logged_at = self._imported_at().fill_null(pl.max_horizontal("timestamp", "received_at"))
        frames = self.without_duplicates(partial(self.frames, shared_since=since), query, kind)
        return (self.resolved(frame.select(*columns, logged_at=logged_at)) for frame in frames)

    def _imported_at(self) -> pl.Expr:
        """When each row's import finished; null for a row that was not imported."""
        imports = select(changesets.c.id, changesets.c.published_at).where(changesets.c.kind.in_(IMPORTED))
        return pl.col("batch_id").replace_strict(dict(self.execute(imports).all()), default=None, return_dtype=pl.Int64)

    def orders(self, order_ids: Sequence[str]) -> pl.DataFrame:
        """The events of these orders, less duplicates, in order of arrival."""
        query = select(*events.c[DUPLICATE_COLUMNS]).where(among(self.connection, events.c.order_id, order_ids))
        rows = self.frame(query).sort("received_at", "event_id")
        return rows.filter(~are_duplicates(fingerprints(self.as_items(rows))))


def _arrived(view: Subquery, since: int) -> ColumnElement[bool]:
    """An import's rows arrive when it ends."""
    return (view.c.received_at >= since) | imported_since(view, since - 1)
