import numpy as np

from butfor.statistics.offpolicy import estimate


def test_intervals_cover_the_truth_when_users_rows_are_alike():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        users, chosen = np.arange(200).repeat(20), rng.random(4000) < 0.25
        rewards = rng.random(4000) < rng.beta(1, 3, 200)[users] * np.where(chosen, 1, 0.2)
        found = estimate(4.0 * chosen, rewards.astype(float), users, np.full(4000, 0.3), np.full(4000, 0.3))
        covered.append([each.low < 0.25 < each.high for each in (found.ips, found.clipped_ips, found.snips, found.dr)])
    assert (np.mean(covered, axis=0) > 0.9).all()
