"""The CausE paper's methods and baselines (its section 4.1), as settings of one network and one training loop."""

from dataclasses import dataclass, field
from typing import Literal

from butfor_trainer.fitting.network import Architecture


@dataclass(frozen=True)
class Recipe:
    """One factorisation method: its network, the impressions that it is fitted on, and its loss."""

    architecture: Architecture = field(default_factory=Architecture)
    sample: Literal["control", "uniform", "both"] = "both"
    loss: Literal["cross-entropy", "pairwise", "bandit"] = "cross-entropy"
    weight_cap: float | None = None  # if given, rows are weighed by π_uniform / π_control, up to this
    predict_with: Literal["control", "treatment"] = "control"

    @property
    def tuned_penalties(self) -> list[str]:
        """The names of the fields of `Penalties` that tuning has to choose for this method, most important first."""
        names = []
        if self.architecture.dimensions > 0:
            names.append("factors")
        names.append("biases")
        if self.architecture.has_treatment:
            names.append("tie")
        return names


CAUSE = {
    "cause-prod-c": Recipe(Architecture(items="split")),
    "cause-prod-t": Recipe(Architecture(items="split"), predict_with="treatment"),
    "cause-avg": Recipe(Architecture(items="averaged")),
    "cause-user": Recipe(Architecture(users="split")),
    "cause-full": Recipe(Architecture(users="split", items="split")),
}
BASELINES = {
    "sp2v-no": Recipe(sample="control"),
    "sp2v-blend": Recipe(),
    "sp2v-test": Recipe(sample="uniform"),
    "wsp2v-no": Recipe(sample="control", weight_cap=10),
    "wsp2v-blend": Recipe(weight_cap=10),
    "bpr-no": Recipe(sample="control", loss="pairwise"),
    "bpr-blend": Recipe(loss="pairwise"),
    "banditnet": Recipe(loss="bandit", weight_cap=100),
    "bias": Recipe(Architecture(dimensions=0)),
}
RECIPES = CAUSE | BASELINES
