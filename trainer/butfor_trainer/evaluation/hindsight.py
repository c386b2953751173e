"""What a model would have said of logged impressions, each with its user's history of the time."""

import numpy as np

from butfor.arrays import Floats
from butfor.ids import UNKNOWN
from butfor.model.embeddings import Embeddings
from butfor.model.manifest import Blend
from butfor.model.model import OUTCOME, Model
from butfor_trainer.data.dataset import Dataset, Impressions
from butfor_trainer.data.past import PastEvents


class Hindsight:
    """One model, new or stored, on rows in a dataset's numbering."""

    def __init__(self, model: Model, dataset: Dataset, past: PastEvents) -> None:
        self._model, self._past = model, past
        self._users = np.append(model.users.find_all(dataset.users), UNKNOWN)
        self._items = np.append(model.items.find_all(dataset.items), UNKNOWN)
        self._shelf = Embeddings(model, past.catalogue).shelf(past.content) if model.organic else None

    def logits(self, rows: Impressions, scorer: str = OUTCOME) -> Floats:
        """For each row."""
        blend, organic = self._model.manifest.blends.get(scorer, Blend()), self._model.organic
        items = self._items[rows.item] if blend.vectors else np.full(len(rows), UNKNOWN)
        logits = self._model.scorers[scorer].logits(self._users[rows.user_then], items)
        if organic and self._shelf:
            logits += blend.of(self._past.signals(rows, self._shelf, organic.network))
        return logits

    def user_means(self, rows: Impressions) -> Floats:
        """For each row, its user's mean outcome logit over all items, as far as the vectors tell."""
        outcome = self._model.scorers[OUTCOME]
        means: Floats = outcome.users[self._users[rows.user_then]] @ outcome.items.mean(axis=0)
        return means
