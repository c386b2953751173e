import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from butfor.model.tables import EmbeddingTables
from butfor_trainer.fitting.folding import trim_width


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 20))
def test_trimming_keeps_every_score_that_fits_and_always_the_means(users, items, width):
    rng = np.random.default_rng(0)
    scorer = EmbeddingTables(rng.normal(size=(users, width)).astype("f"), rng.normal(size=(items, width)).astype("f"))
    scores, whole, cut = (s.users @ s.items.T for s in (scorer, trim_width(scorer), trim_width(scorer, 3)))
    np.testing.assert_allclose(whole, scores, atol=1e-3)
    for axis in 0, 1:
        np.testing.assert_allclose(cut.mean(axis), scores.mean(axis), atol=1e-3)
