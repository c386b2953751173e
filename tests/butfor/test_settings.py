import pytest

from butfor.errors import ButforError
from butfor.settings import load_settings
from butfor.times import HOUR, MINUTE


def settings_of(butfor):
    with butfor.inside():
        return load_settings()


def test_the_defaults_are_the_contract(butfor):
    found = settings_of(butfor)
    assert (found.epsilon, found.explore, found.attribution_window) == (0.1, "slot", HOUR)
    assert (found.reward_events, found.goal_events) == (("click", "purchase"), ("purchase",))
    assert (found.default_arm, found.objective, found.require_rendered) == ("model", "auto", False)


def test_the_environment_is_over_the_file(butfor):
    butfor.file('\ufeffepsilon = 0.3\nattribution_window = "15m"\ngoal_events = ["a", "b"]', "butfor.toml")
    butfor.settings |= {"epsilon": "0.5", "reward_events": "x, y", "api_key": ""}
    found = settings_of(butfor)
    assert (found.epsilon, found.attribution_window) == (0.5, 15 * MINUTE)
    assert (found.reward_events, found.goal_events, found.api_key) == (("x", "y"), ("a", "b"), None)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("epsilom = 0.1", "unknown key 'epsilom'"),
        ("epsilon = 2", "BUTFOR_EPSILON"),
        ("epsilon = nan", "BUTFOR_EPSILON"),
        ("attribution_window = 60", "30s, 15m, 1h or 7d"),
        ("epsilon = ", "not valid TOML"),
        ("viewer_key = 'v'", "needs BUTFOR_ADMIN_KEY"),
        ("viewer_key = 'v'\nadmin_key = 'v'", "must differ"),
    ],
)
def test_a_bad_setting_is_named(butfor, line, named):
    butfor.file(line, "butfor.toml")
    with pytest.raises(ButforError, match=named):
        settings_of(butfor)
