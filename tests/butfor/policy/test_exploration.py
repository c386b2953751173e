from collections import Counter
from itertools import permutations, product
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from butfor.policy.exploration import Exploration


class Scripted(Random):
    """Explores, with the draws that it is given."""

    def __init__(self, draws):
        self.draws = list(draws)

    def random(self):
        return 0.0

    def randrange(self, _):
        return self.draws.pop(0)

    def sample(self, *_):
        return self.draws


@given(st.integers(1, 6), st.integers(1, 4), st.floats(0.01, 1), st.sampled_from(["slot", "slate"]))
def test_propensities_equal_an_enumeration_of_every_draw(n, k, epsilon, mode):
    k, exploration = min(k, n), Exploration(epsilon, mode)
    ranked = list(range(n))[::-1][:k]
    draws = list(product(range(k), range(n)) if mode == "slot" else permutations(range(n), k))
    lists = [exploration.draw(ranked, range(n), Scripted(draw), None) for draw in draws]
    chances = Counter({(item, place): 1 - epsilon for place, item in enumerate(ranked)})
    explored = Counter()
    for shown in lists:
        assert len(set(shown.items)) == k
        for place, item in enumerate(shown.items):
            chances[item, place] += epsilon / len(draws)
            explored[item, place] += shown.explored[place]
    for shown in lists:
        assert shown.propensities == pytest.approx([chances[i, p] for p, i in enumerate(shown.items)])
    assert len(explored) == n * k
    assert len(set(explored.values())) == 1


@given(st.integers(1, 12), st.integers(1, 4), st.integers(1, 12), st.floats(0.01, 1))
def test_a_shortlists_propensities_equal_an_enumeration_too(n, k, shortlist, epsilon):
    k, exploration, order = min(k, n), Exploration(epsilon, "shortlist", shortlist), list(range(n))[::-1]
    m, ranked = min(n, max(shortlist, 2 * k)), order[:k]
    chances, lists = Counter({(item, place): 1 - epsilon for place, item in enumerate(ranked)}), []
    for kind, pool in enumerate([n, m]):
        for draw in product(range(k), range(pool)):
            # A longer ranking need not start with the list, as it has more candidates.
            shown = exploration.draw(ranked, range(n), Scripted([kind, *draw]), lambda count: order[1 : count + 1])
            assert (shown.from_shortlist, len(set(shown.items)), sum(shown.explored)) == (kind == 1, k, 1)
            assert kind == 0 or set(shown.items) <= set(order[:m])
            lists.append(shown)
            for place, item in enumerate(shown.items):
                chances[item, place] += epsilon / 2 / (k * pool)
    for shown in lists:
        assert shown.propensities == pytest.approx([chances[i, p] for p, i in enumerate(shown.items)])


def test_a_list_that_does_not_explore_is_the_ranking():
    shown = Exploration(0, "slot").draw([4, 2], range(9), Random(0), None)
    assert (shown.items, shown.propensities, shown.explored) == ([4, 2], [1, 1], [False, False])
