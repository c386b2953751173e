"""The compiled loop that fills lists, against the plain rule: each place gets the best of all the candidates left."""

from collections import Counter

import numpy as np
import pytest

from butfor.catalogue.catalogue import Catalogue
from butfor.caused.competition import Competition, Rivalry
from butfor.ids import UNKNOWN
from butfor.organic.content import ContentVectors
from butfor.organic.sparse import SparseRows
from butfor.policy.cap_codes import CapCodes
from butfor.policy.filling import Fillings, fill_lists
from butfor.policy.variety import Resemblance

ITEMS = 60
KINDS = 5
VISITS_KIND = 2
MAX_PER = {"brand": 2, "tags": 3}
SAME_KIND_POWER = -1.2
OTHER_KIND_POWER = -0.4


def random_attributes(rng):
    attributes = {"brand": int(rng.integers(8)), "tags": rng.choice(12, rng.integers(1, 3), replace=False).tolist()}
    return {name: values for name, values in attributes.items() if rng.random() < 0.8}


def fill_plainly(candidates, merits, pin, kinds, attributes, wanted):
    def merit_below(above, index):
        rivals = sum(kinds[other] == kinds[index] != UNKNOWN for other in above)
        power = SAME_KIND_POWER if kinds[index] == VISITS_KIND else OTHER_KIND_POWER
        return min(merits[index] * (1 + rivals) ** power, merits[index])

    def fits(above, index):
        def values_of(item):
            return [(name, value) for name, values in attributes[item].items() for value in np.ravel(values)]

        counts = Counter(value for other in above for value in values_of(other))
        return all(counts[value] < MAX_PER[value[0]] for value in values_of(index))

    above = [pin]
    while len(above) <= wanted and (left := [n for n in candidates if n not in above and fits(above, n)]):
        above.append(max(left, key=lambda index: merit_below(above, index)))
    return above[1:]


@pytest.mark.parametrize("seed", range(20))
def test_rivals_caps_boosts_a_pin_and_exclusions_together(seed):
    rng = np.random.default_rng(seed)
    attributes = [random_attributes(rng) for _ in range(ITEMS)]
    catalogue = Catalogue().changed([(f"i{n}", {"attributes": own}) for n, own in enumerate(attributes)])
    kinds = np.append(rng.integers(UNKNOWN, KINDS, ITEMS), UNKNOWN)
    rivalry = Rivalry(np.arange(ITEMS), kinds, -0.5, SAME_KIND_POWER, OTHER_KIND_POWER)
    competition = Competition(rivalry, SparseRows.of_lists(np.array([[VISITS_KIND]])))
    merits = rng.normal(0.5, 1, ITEMS)
    factors = rng.choice([0.5, 1, 2], ITEMS)
    wanted = int(rng.integers(1, 40))

    pin, excluded, *others = rng.permutation(ITEMS).tolist()
    items = rng.permutation([pin, excluded, UNKNOWN, UNKNOWN, *others])
    fillings = Fillings(
        pinned=[[pin, UNKNOWN]],
        excluded=[[pin, excluded]],
        wanted=[wanted],
        lengths=[ITEMS],
        variety=[0],
        factors=factors,
        caps=CapCodes.of(catalogue, MAX_PER),
    )
    resemblance = Resemblance.of(ContentVectors(catalogue), None)
    [picks], [scores], _ = fill_lists(fillings, [items], [merits[items]], [items], competition, resemblance, 0.9)

    boosted = np.where(merits > 0, merits * factors, merits / factors)
    expected = fill_plainly(others, boosted, pin, kinds, attributes, wanted)
    assert picks.tolist() == expected + [UNKNOWN] * (wanted - len(expected))
    assert scores[: len(expected)].tolist() == expected
