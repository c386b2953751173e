"""Testing whether two samples of the log differ as clouds of vectors, and naming what differs."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict

import numpy as np
import polars as pl
from sqlalchemy import Connection, Table

from butfor.arrays import Floats
from butfor.catalogue.attributes import label
from butfor.catalogue.changes import records_of
from butfor.database.schema import item_changes, user_changes
from butfor.errors import ButforError
from butfor.ids import hashes
from butfor.offline.model import OfflineModel
from butfor.reports.drift import Extremes, ShiftTest
from butfor.statistics.shift import FEWEST, MOST_ROWS, Sample, shift

MOST_ROWS_A_USER = 25
NAMED = 5  # at each end
FEWEST_WITH_A_VALUE = 3

Embed = Callable[[pl.DataFrame], Floats]  # gives a vector for each row of `user_id` and `item_id`


class Clouds:
    """Compares samples of users and items on one model's embeddings."""

    def __init__(self, connection: Connection, offline: OfflineModel, rng: np.random.Generator) -> None:
        self._connection, self._offline, self._rng = connection, offline, rng

    def compare(self, samples: Mapping[str, pl.DataFrame], embed: Embed, *, of_users: bool) -> ShiftTest:
        """Of two samples, by name. The result says what the second has `more` of, and `less`."""
        [rng] = self._rng.spawn(1)  # how many draws a test takes turns on rounding, and must not change the next one's
        frames = self._with_no_user_in_both(rng, *samples.values())
        first, second = (Sample(embed(rows), hashes(rows["user_id"])) for rows in frames)
        try:
            found = shift(first, second, rng)
        except ButforError:
            sizes = ", and ".join(f"{rows['user_id'].n_unique():,} {name}" for name, rows in samples.items())
            return ShiftTest(
                drifted=None, reason=f"too few rows: it takes about {2 * FEWEST} users a side, and there are {sizes}"
            )

        figures, both = asdict(found), pl.concat(frames)
        direction = figures.pop("direction")
        # Along a direction among users, the telling items are those whose scores change most.
        items = both["item_id"].unique().sort().to_list()
        places = _centred(items, self._offline.item_vectors(items) @ direction)
        rankings = {"items": places, "attributes": self._attributes(item_changes, places)}
        if of_users:
            users = both.unique("user_id", keep="first", maintain_order=True)
            places = _centred(users["user_id"].to_list(), embed(users) @ direction)
            rankings["user_attributes"] = self._attributes(user_changes, places)
        more, less = (Extremes(**{kind: _furthest(each, sign) for kind, each in rankings.items()}) for sign in (1, -1))
        return ShiftTest(**figures, rows=[rows.height for rows in frames], reason=None, more=more, less=less)

    @staticmethod
    def _with_no_user_in_both(
        rng: np.random.Generator, first: pl.DataFrame, second: pl.DataFrame
    ) -> list[pl.DataFrame]:
        """A coin gives each user to one side, so the sides are independent, and unbiased."""
        users = pl.concat([first["user_id"], second["user_id"]]).unique().sort()
        to_first = pl.col("user_id").is_in(users.filter(rng.random(len(users)) < 0.5).implode())
        sides = [first.filter(to_first), second.filter(~to_first)]
        size, seed = min(MOST_ROWS, *(rows.height for rows in sides)), int(rng.integers(2**31))
        few = pl.int_range(pl.len()).over("user_id") < MOST_ROWS_A_USER
        return [rows.sample(size, shuffle=True, seed=seed).filter(few) for rows in sides]

    def _attributes(self, table: Table, places: Mapping[str, float]) -> dict[str, float]:
        """Each value's mean place in standard errors, for those that stand clearly to one side."""
        members = defaultdict(list)
        for id_, record in records_of(self._connection, table, list(places)).items():
            for name, value in record["attributes"].items():
                for member in value if isinstance(value, list) else [value]:
                    members[label(name, member)].append(places[id_])
        spread = float(np.std(list(places.values()))) or 1
        common = {name: each for name, each in members.items() if len(each) >= FEWEST_WITH_A_VALUE}
        scores = {name: sum(each) / spread / len(each) ** 0.5 for name, each in common.items()}
        return {name: score for name, score in scores.items() if abs(score) > 2}


def _centred(ids: list[str], along: Floats) -> dict[str, float]:
    return dict(zip(ids, (along - along.mean()).tolist(), strict=True))


def _furthest(places: Mapping[str, float], sign: int) -> list[str]:
    on_that_side = (name for name, place in places.items() if sign * place > 0)
    return sorted(on_that_side, key=lambda name: -sign * places[name])[:NAMED]
