import numpy as np
import pytest

from butfor_trainer.signals.tallies import reward_rates
from tests.support import logs


def test_a_left_out_users_rate_tells_nothing_of_how_many_rewards_were_left_out():
    dataset = logs.as_dataset(logs.impressions())
    rows, zero = dataset.impressions, np.zeros(1, int)
    for fold in rows[rows.user == 0], rows[(rows.user == 0) | (rows.reward & (rows.user < 30))]:
        by_user, _ = reward_rates(dataset.without(fold))
        assert by_user.logits(zero, zero) == pytest.approx(0, abs=1e-6)
        assert by_user.users.std() > 0.05
