"""A model version in memory. Using one takes only NumPy and FAISS."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from butfor.ids import Ids
from butfor.model.index import Index
from butfor.model.manifest import Manifest
from butfor.model.scorer import Scorer
from butfor.model.vocabulary import Vocabulary

# The scorers that a version may hold. Only the first is always there.
OUTCOME = "outcome"  # the reward under uniform exposure
CONTROL = "control"  # CausE's ⟨u, θc⟩
TREATMENT = "treatment"  # CausE's ⟨u, θt⟩
SHOWN = "shown"  # p₁, a goal event on the item if it is shown
ORGANIC = "organic"  # p₀, the same if it is not


@dataclass(frozen=True, eq=False)
class Model:
    manifest: Manifest
    users: Ids
    items: Ids
    scorers: Mapping[str, Scorer]
    indexes: Mapping[str, Index]  # over the items of the scorer of the same name
    user_vocabulary: Vocabulary = field(default_factory=Vocabulary)
    item_vocabulary: Vocabulary = field(default_factory=Vocabulary)
    version: int = 0  # given by the registry

    @property
    def incremental(self) -> bool:
        return SHOWN in self.scorers
