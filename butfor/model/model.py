"""A model version in memory. Using one takes no training library."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from butfor.ids import UNKNOWN, Ids
from butfor.model.index import Index
from butfor.model.manifest import Manifest
from butfor.model.tables import EmbeddingTables
from butfor.model.vocabulary import Vocabulary
from butfor.organic.organic import OrganicModel

# The scorers that a version may hold. Only the first is always there.
OUTCOME = "outcome"  # the reward under uniform exposure
CONTROL = "control"  # CausE's ⟨u, θc⟩
TREATMENT = "treatment"  # CausE's ⟨u, θt⟩
SHOWN = "shown"  # p₁, a goal event on the item if it is shown
ORGANIC = "organic"  # p₀, the same if it is not


@dataclass(frozen=True, eq=False)
class Model:
    """The ids that it knows, its scorers, and their indexes."""

    manifest: Manifest
    users: Ids
    items: Ids
    scorers: Mapping[str, EmbeddingTables]
    indexes: Mapping[str, Index]  # over the items of the scorer of the same name
    user_vocabulary: Vocabulary = field(default_factory=Vocabulary)
    item_vocabulary: Vocabulary = field(default_factory=Vocabulary)
    organic: OrganicModel | None = None
    version: int = 0  # given by the registry

    @property
    def incremental(self) -> bool:
        """Whether it models the incremental objectives."""
        return SHOWN in self.scorers

    def person_rows(self, people: Sequence[Sequence[tuple[str, int]]]) -> list[int]:
        """For each person, given as their ids with when each was erased: the row of the first that it knows, or
        UNKNOWN. An id that was erased after the model was trained is unknown to it."""
        watermark, rows = self.manifest.watermark, [UNKNOWN] * len(people)
        usable = [(n, id_) for n, person in enumerate(people) for id_, erased_at in person if erased_at < watermark]
        for (n, _), row in zip(usable, self.users.find([id_ for _, id_ in usable]).tolist(), strict=True):
            if rows[n] == UNKNOWN:
                rows[n] = row
        return rows

    @property
    def uses_user_attributes(self) -> bool:
        """Whether attributes would help it to place a user whom it does not know."""
        return len(self.user_vocabulary.tokens) > 0
