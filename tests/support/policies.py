"""Queries from requests' JSON, and every way in which a policy's draw can fall."""

from itertools import permutations
from random import Random

from butfor.policy.placement import Placement
from butfor.policy.query import Shopper
from butfor.policy.request_json import parse_query


def query_for(request, user=None, at=1, stored=None):
    """Return the query for a request's JSON under a placement's `stored` rules, asked by this user at this instant."""
    return parse_query(request, Placement(stored or {}))._replace(user=user or Shopper("u"), at=at)


class Scripted(Random):
    """Takes the branches that it is told to, then the first of each choice; and notes the others."""

    def __init__(self, exploration, script):
        super().__init__()
        self.exploration, self.script, self.taken, self.others, self.chance = exploration, script, [], [], 1.0

    def _branch(self, chances):
        depth = len(self.taken)
        if depth >= len(self.script):
            self.others += [[*self.taken, n] for n in range(1, len(chances))]
        self.taken.append(self.script[depth] if depth < len(self.script) else 0)
        self.chance *= chances[self.taken[-1]]
        return self.taken[-1]

    def random(self):
        """Fall among the uniform draws, among the trials if there are any, or past both."""
        epsilon, trials = self.exploration.epsilon, self.exploration.trials
        if not trials:
            return [0.0, 1.0][self._branch([epsilon, 1 - epsilon])]
        return [0.0, epsilon, 1.0][self._branch([epsilon, trials, 1 - epsilon - trials])]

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
        rng = Scripted(policy.exploration, scripts.pop())
        [recommendation] = policy.recommend([query], rng)
        scripts += rng.others
        yield recommendation, rng.chance
