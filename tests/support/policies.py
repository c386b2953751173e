"""Models with scores that a test chooses, and every way in which a policy's draw can fall."""

from itertools import permutations
from random import Random

import numpy as np

from butfor.ids import Ids
from butfor.model.manifest import Manifest
from butfor.model.model import Model
from butfor.model.tables import EmbeddingTables
from butfor.settings import RewardRule
from butfor_trainer.fitting.indexing import build_index


def scorer(logits):
    """One taste for all users. Two items are alike if their logits are on the same side of the mean."""
    items = np.array([[logit] for logit in (*logits, 0)], np.float32)
    return EmbeddingTables(np.ones((2, 1), np.float32), items, taste_basis=np.ones((1, 1), np.float32))


def model(version, items="abcd", **logits):
    scorers = {name: scorer(each) for name, each in logits.items()}
    manifest = Manifest(
        method="auto", seed=0, created_at=0, watermark=0, reward=RewardRule(("click",), 1), calibrated=True
    )
    indexes = {name: build_index(each, 0) for name, each in scorers.items()}
    return Model(manifest, Ids.of(["u"]), Ids.of(list(items)), scorers, indexes, version=version)


class Scripted(Random):
    """Takes the branches that it is told to, then the first of each choice; and notes the others."""

    def __init__(self, epsilon, script):
        super().__init__()
        self.epsilon, self.script, self.taken, self.others, self.chance = epsilon, script, [], [], 1.0

    def _branch(self, chances):
        depth = len(self.taken)
        if depth >= len(self.script):
            self.others += [[*self.taken, n] for n in range(1, len(chances))]
        self.taken.append(self.script[depth] if depth < len(self.script) else 0)
        self.chance *= chances[self.taken[-1]]
        return self.taken[-1]

    def random(self):
        return [0.0, 1.0][self._branch([self.epsilon, 1 - self.epsilon])]

    def randrange(self, count):
        return self._branch([1 / count] * count)

    def sample(self, population, count):
        orders = list(permutations(population, count))
        return list(orders[self.randrange(len(orders))])

    def shuffle(self, items):
        items[:] = self.sample(items, len(items))


def every_outcome(policy, query):
    """Each recommendation that the policy can give, with its chance."""
    scripts = [[]]
    while scripts:
        rng = Scripted(policy.exploration.epsilon, scripts.pop())
        [recommendation] = policy.recommend([query], rng)
        scripts += rng.others
        yield recommendation, rng.chance
