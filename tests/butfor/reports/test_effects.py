import pytest

from butfor.reports.caused import Estimate
from butfor.reports.effects import EffectWording, describe_replaced, format_share
from tests.support.versions import CAUSED_SALES

IN_EUROS = EffectWording("incremental_value", "EUR")
IN_SALES = EffectWording("incremental", "EUR")


@pytest.mark.parametrize(
    ("wording", "figures", "lists", "said"),
    [
        (IN_EUROS, (0.4234, 0.2111, 0.6357), 1, "+0.42 EUR (+0.21 to +0.64)"),
        (IN_EUROS, (0.4234, 0.2111, 0.6357), 1000, "+420 EUR (+210 to +640)"),
        (IN_EUROS, (0.2, -0.1, 0.5), 1, "between −0.10 and +0.50 EUR"),
        (IN_EUROS, (-3.21, -5.43, -0.99), 1, "−3.2 EUR (−5.4 to −1.0)"),
        (IN_EUROS, (0, 0, 0), 1, "between +0.00 and +0.00 EUR"),
        (EffectWording("incremental_value", None), (12.34, 2.34, 22.34), 1000, "+12,000 (+2,000 to +22,000)"),
        (IN_SALES, (0.00312, 0.00151, 0.00473), 1, "+0.0031 sales (+0.0015 to +0.0047)"),
        (IN_SALES, (0.00312, 0.00151, 0.00473), 1000, "+3.1 sales (+1.5 to +4.7)"),
    ],
)
def test_a_gain_has_only_the_digits_that_its_interval_bears(wording, figures, lists, said):
    estimate, low, high = figures
    assert wording.describe_gain(Estimate(estimate=estimate, low=low, high=high), lists) == said


def test_a_role_has_no_figure_while_its_interval_spans_all_gain_and_none():
    said = [describe_replaced(effect) for effect in CAUSED_SALES.roles]
    assert said == ["100 (80 to 120)", "too early to tell", "70 (55 to 85)", "30 (20 to 40)"]


def test_a_sale_is_described_in_money_only_where_items_have_values():
    [shift] = CAUSED_SALES.shown_more
    assert IN_EUROS.describe_shift(shift).endswith("A sale brings 8.00 EUR and replaces about 2.40 EUR.")
    assert "EUR" not in IN_SALES.describe_shift(shift)


def test_a_small_share_is_not_written_as_none():
    assert [format_share(share) for share in (0, 1e-6, 0.0003, 0.014, 0.62)] == [
        "0%",
        "under 0.01%",
        "0.03%",
        "1.4%",
        "62%",
    ]


def test_a_figure_that_trials_have_hardly_moved_is_called_assumed():
    own = CAUSED_SALES.roles[0].model_copy(update={"learned": 0.01})
    assert describe_replaced(own) == "100 is assumed so far"
