"""Testing whether two samples of the log differ in their embeddings, and naming what differs."""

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
from butfor.reports.drift import ShiftExtremes, ShiftTest
from butfor.statistics.shift import FEWEST_CLUSTERS, MOST_ROWS, Sample, shift

MOST_ROWS_PER_USER = 25
MOST_NAMED = 5  # items or attribute values, at each end of the direction in which the samples differ
FEWEST_WITH_A_VALUE = 3  # users or items that must have an attribute value for it to be named
NAMED_FROM = 2  # standard errors by which those must stand to one side

TwoSamples = Mapping[str, pl.DataFrame]  # rows of `user_id` and `item_id`, by a phrase that describes the sample
Embed = Callable[[pl.DataFrame], Floats]  # gives a vector for each row of a sample


class SampleComparer:
    """The two-sample test on one model's embeddings, together with the search for what tells the samples apart."""

    def __init__(self, connection: Connection, offline: OfflineModel, rng: np.random.Generator) -> None:
        self._connection = connection
        self._offline = offline
        self._rng = rng

    def compare(self, samples: TwoSamples, embed: Embed, *, of_users: bool) -> ShiftTest:
        """Test whether two samples' vectors differ, and name the items and attributes that tell them apart.

        `embed` gives the vectors, and `of_users` says that those are users' vectors and not items'. The result's `more`
        and `less` describe the second sample. If there are too few rows, the result has a `reason` in place of a
        verdict.
        """
        # How many draws a test takes depends on rounding, and must not change the draws of the next test.
        [rng] = self._rng.spawn(1)
        first_rows, second_rows = samples.values()
        frames = _with_no_user_in_both(first_rows, second_rows, rng)
        first, second = (Sample(embed(rows), hashes(rows["user_id"])) for rows in frames)
        try:
            measured = shift(first, second, rng)
        except ButforError:
            sizes = ", and ".join(f"{rows['user_id'].n_unique():,} {name}" for name, rows in samples.items())
            reason = f"too few rows: it takes about {2 * FEWEST_CLUSTERS} users a side, and there are {sizes}"
            return ShiftTest(drifted=None, reason=reason)

        figures = asdict(measured)
        direction = figures.pop("direction")
        positions = self._positions_along(direction, pl.concat(frames), embed if of_users else None)
        return ShiftTest(
            **figures,
            rows=[rows.height for rows in frames],
            reason=None,
            more=ShiftExtremes(**{kind: _furthest(by_name, sign=1) for kind, by_name in positions.items()}),
            less=ShiftExtremes(**{kind: _furthest(by_name, sign=-1) for kind, by_name in positions.items()}),
        )

    def _positions_along(
        self, direction: Floats, rows: pl.DataFrame, embed_users: Embed | None
    ) -> dict[str, dict[str, float]]:
        """Return where the rows' items and attribute values stand along a direction, by the field of `ShiftExtremes`.

        Along a direction among users, the telling items are those whose scores change most. So items are projected onto
        it in the same way, whichever kind of vector was compared.
        """
        item_ids = rows["item_id"].unique().sort().to_list()
        item_positions = _centred(item_ids, self._offline.item_vectors(item_ids) @ direction)
        positions = {"items": item_positions, "attributes": self._attribute_positions(item_changes, item_positions)}
        if embed_users is not None:
            users = rows.unique("user_id", keep="first", maintain_order=True)
            user_positions = _centred(users["user_id"].to_list(), embed_users(users) @ direction)
            positions["user_attributes"] = self._attribute_positions(user_changes, user_positions)
        return positions

    def _attribute_positions(self, table: Table, positions: Mapping[str, float]) -> dict[str, float]:
        """Return the mean position, in standard errors, of each attribute value that stands clearly to one side.

        `positions` has those of some users or items by their ids, and `table` is where their attributes are stored.
        """
        positions_by_value = defaultdict(list)
        for record_id, record in records_of(self._connection, table, list(positions)).items():
            for name, value in record["attributes"].items():
                for member in value if isinstance(value, list) else [value]:
                    positions_by_value[label(name, member)].append(positions[record_id])

        deviation = float(np.std(list(positions.values()))) or 1
        z_scores = {}
        for value_label, members in positions_by_value.items():
            z_score = sum(members) / deviation / len(members) ** 0.5
            if len(members) >= FEWEST_WITH_A_VALUE and abs(z_score) > NAMED_FROM:
                z_scores[value_label] = z_score
        return z_scores


def _with_no_user_in_both(first: pl.DataFrame, second: pl.DataFrame, rng: np.random.Generator) -> list[pl.DataFrame]:
    """Subsample two samples so that they share no user, are of like size, and have few rows of any one user.

    A coin gives each user to one side, so the sides are independent and unbiased.
    """
    users = pl.concat([first["user_id"], second["user_id"]]).unique().sort()
    goes_to_first = pl.col("user_id").is_in(users.filter(rng.random(len(users)) < 0.5).implode())
    sides = [first.filter(goes_to_first), second.filter(~goes_to_first)]
    size = min(MOST_ROWS, *(rows.height for rows in sides))
    seed = int(rng.integers(2**31))
    among_users_first_rows = pl.int_range(pl.len()).over("user_id") < MOST_ROWS_PER_USER
    return [rows.sample(size, shuffle=True, seed=seed).filter(among_users_first_rows) for rows in sides]


def _centred(ids: list[str], positions: Floats) -> dict[str, float]:
    """Return each id's position less the mean of all."""
    return dict(zip(ids, (positions - positions.mean()).tolist(), strict=True))


def _furthest(positions: Mapping[str, float], sign: int) -> list[str]:
    """Return the few names that stand furthest to the side of this sign, furthest first."""
    on_that_side = (name for name, position in positions.items() if sign * position > 0)
    return sorted(on_that_side, key=lambda name: -sign * positions[name])[:MOST_NAMED]
