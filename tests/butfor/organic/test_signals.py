import numpy as np
import pytest

from butfor.organic.features import FEATURES
from butfor.organic.signals import FEATURE_SIGNALS, put_feature_signals


def signals(columns):
    features = np.column_stack([columns.get(name, np.zeros(3)) for name in FEATURES])
    found = np.empty((len(FEATURE_SIGNALS), 3))
    put_feature_signals(found, features)
    return dict(zip(FEATURE_SIGNALS, found, strict=True))


def test_one_purchase_is_no_reorder():
    assert signals({"own/kind_0": np.log1p([0, 1, 4])})["reordered"] == pytest.approx([0, 0, np.log(4)])


def test_an_item_goes_with_a_visit_only_as_far_as_it_does_not_with_any():
    found = signals({"visit/last_visit": [0.5, 0.5, 0.5], "item/goes_with_any": [0, 0.3, 0.6]})
    assert found["with_last_visit"] == pytest.approx([0.5, 0.4, 0])
