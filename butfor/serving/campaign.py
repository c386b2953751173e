"""Lists for many users at once, as for an email."""

from collections.abc import Iterable, Iterator, Sequence
from random import Random
from typing import Any

import orjson
from sqlalchemy import Connection

from butfor.catalogue.loading import load_catalogue
from butfor.database.database import Database
from butfor.database.rows import Row
from butfor.experiments.assignment import Assignment
from butfor.ids import UNKNOWN, Ids
from butfor.log.bound import whole_log
from butfor.log.history import CLOCK_SLACK, HistoryTypes
from butfor.log.lookups import read_campaign
from butfor.log.person import Person
from butfor.log.seen import DEEP, SeenItems, read_trails, seen_in
from butfor.log.writer import LogEntries, append_unless_overtaken
from butfor.model.store import load_model
from butfor.offline.people import people_as_of
from butfor.placements import named
from butfor.policy.arms import Policies
from butfor.policy.exploration import Exploration
from butfor.policy.placement import NO_PLACEMENT
from butfor.policy.query import Request, Shopper
from butfor.reports.stored import POPULAR, StoredReports
from butfor.serving.asking import Asked, as_logged, ask
from butfor.serving.controls import Controls
from butfor.serving.included import read_included, with_values
from butfor.serving.notes import notes
from butfor.serving.rows import enrolment_row, log_row, shown_items
from butfor.settings import Settings
from butfor.times import NEVER, now


class Campaign:
    """Makes one request for each user, a chunk at a time, and gives each list as its row in the log.

    One that has a name obeys arms, explores, enrols and logs. A person whom that name has logged before gets that list
    again, so that a run which was cut short can simply be repeated. With no name, all get arm `model`'s ranking.
    """

    def __init__(
        self, database: Database, settings: Settings, request: Request, version: int | None, name: str | None
    ) -> None:
        """`request` lacks only its user, and `version` is for arm `model`: the active one by default."""
        self._database, self._settings, self._request, self._name = database, settings, request, name
        self._rng, self._met = Random(), Ids.of()
        self.notes: dict[str, None] = {}
        with database.read() as connection:
            self.controls = Controls().updated(connection)
            stored = self.controls.placements
            self.placement = named(stored, request["placement"]) if "placement" in request else NO_PLACEMENT
            needs_model = version or self.controls.state.active_model or not (name or "placement" in request)
            self._models = [load_model(connection, settings, version) if needs_model else None]
            self._models += [load_model(connection, settings, v) for v in self.controls.assigner.model_versions if name]
            self._exploration = Exploration(settings.epsilon if name else 0, settings.explore, settings.shortlist)
            self._popular = StoredReports().updated(connection).get(POPULAR) or ()
            self.policies = Policies(load_catalogue(connection), self._popular, self._models, self._exploration)

    def lists(self, chunks: Iterable[Sequence[str]]) -> Iterator[list[Row]]:
        """For each chunk of user ids, once it is durable. Each row's `user_id` is the one given."""
        for user_ids in chunks:
            while (rows := self._try(user_ids)) is None:
                pass
            yield rows

    def included(self, item_ids: Sequence[str]) -> list[dict[str, Any]]:
        """The attributes that the placement includes, for each of these items."""
        names, catalogue = self.placement.fields.get("include", ()), self.policies.catalogue
        with self._database.read() as connection:
            found = read_included(connection, item_ids, names)
        return with_values(found, catalogue.ids.find(item_ids).tolist(), names, catalogue)

    def _try(self, user_ids: Sequence[str]) -> list[Row] | None:
        """None if an erasure came between reading and writing."""
        at = now()
        with self._database.read() as connection:
            self._follow(connection)
            people = self._people(connection, user_ids, at)
            ids = [id_ for person, _ in people.values() for id_ in person.ids]
            logged = read_campaign(whole_log(connection), self._name, ids) if self._name else {}
            rows = {key: logged[id_] for key, (person, _) in people.items() for id_ in person.ids if id_ in logged}
            new = {key: each for key, each in people.items() if key not in rows}
            asked = self._asked(connection, list(new.values()))

        entries = LogEntries()
        recommendations = ask(self.policies, asked, at, self._settings.objective, self._rng)
        for (key, (person, _)), each, recommendation in zip(new.items(), asked, recommendations, strict=True):
            rows[key] = {**log_row(each, recommendation, shown_items(recommendation)), "campaign": self._name}
            entries.recommendations.append(rows[key])
            entries.enrolments += filter(None, [enrolment_row(each, person, at)])
            self.notes |= dict.fromkeys(notes(each, recommendation))
        if self._name and entries:
            with self._database.write_chunk() as connection:
                if not append_unless_overtaken(connection, entries, at):
                    return None
        self._met = self._met.extended(list(people))
        return [{**rows[key], "user_id": user.id} for key, (_, user) in people.items()]

    def _follow(self, connection: Connection) -> None:
        """A long run obeys a pause, an erasure or an item that sells out."""
        if (controls := self.controls.updated(connection)) is not self.controls:
            self.controls, catalogue = controls, load_catalogue(connection, self.policies.catalogue)
            self.policies = Policies(catalogue, self._popular, self._models, self._exploration, self.policies)

    def _people(self, connection: Connection, user_ids: Sequence[str], at: int) -> dict[str, tuple[Person, Shopper]]:
        """Those who have not come before in this run: by id, or in a named campaign by person. That passes over the
        erased too, as a file cannot show that it is newer than the erasure."""
        settings, tombstones = self._settings, self.controls.tombstones
        asking = [(id_, at + CLOCK_SLACK) for id_ in user_ids if not self._name or tombstones.erased_at(id_) == NEVER]
        known = HistoryTypes(settings.reward_events, settings.goal_events), self.policies.catalogue, tombstones
        described = any(model and model.uses_user_attributes for model in self._models)
        people: dict[str, tuple[Person, Shopper]] = {}
        for person, user in people_as_of(connection, asking, *known, with_attributes=described):
            people.setdefault(person.ids[0] if self._name else user.id, (person, user))
        return {key: people[key] for key, met in zip(people, self._met.find(people), strict=True) if met == UNKNOWN}

    def _asked(self, connection: Connection, people: Sequence[tuple[Person, Shopper]]) -> list[Asked]:
        request, placement, catalogue = self._request, self.placement, self.policies.catalogue
        wanted = placement.excluded_types(request), placement.get("only_seen", request, ())
        ids, types = [id_ for person, _ in people for id_ in person.ids], {*wanted[0], *wanted[1]}
        trails = read_trails(connection, ids, types, DEEP) if types else {}
        asked = []
        for person, user in people:
            seen, only = (seen_in(trails, person.ids, each) if each else SeenItems() for each in wanted)
            assigned = Assignment("model")
            if self._name:
                assigned = self.controls.assign(person, request.get("placement"), self._settings.default_arm)
            asked.append(
                Asked(as_logged({"user_id": user.id, **request}, seen, only, catalogue), placement, user, assigned)
            )
        return asked


def impressions_in(row: Row) -> Iterator[tuple[int, str, float | None]]:
    """The position, id and score of each item of a list."""
    items = orjson.loads(row["items"])
    return ((n, *each) for n, each in enumerate(zip(items["item_id"], items["score"], strict=True), 1))
