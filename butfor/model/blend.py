"""How a prediction adds a user's history to the inner product of its vectors."""

from collections.abc import Mapping

import numpy as np
from pydantic import BaseModel

from butfor.arrays import Floats


class Blend(BaseModel):
    """The weights by which one prediction's logit combines the vectors' inner product with the history signals."""

    vectors: bool = True  # if false, the vectors give only each user's level, and the organic order is served as it is
    signals: dict[str, float] = {}  # the weights, by the names of HISTORY_SIGNALS
    intercept: float = 0.0

    def history_logits(self, signals: Mapping[str, Floats]) -> Floats:
        """Return the history's part of the logits: the intercept plus the weighted sum of the named signals.

        A signal is a figure about a history and an item, such as "bought_before". The arrays all have one shape.
        """
        logits: Floats = np.asarray(self.intercept)
        for name, weight in self.signals.items():
            logits = logits + np.float64(weight) * signals[name]
        return logits
