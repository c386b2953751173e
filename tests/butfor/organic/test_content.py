import numpy as np
import pytest

from butfor.catalogue.catalogue import Catalogue
from butfor.organic.content import ContentVectors
from butfor.organic.sparse import SparseRows


def titled(*titles):
    return Catalogue().changed([(str(n), {"attributes": {"title": title}}) for n, title in enumerate(titles)])


def likeness_to_first(catalogue):
    others = np.arange(1, len(catalogue.ids))[None]
    return ContentVectors(catalogue).likeness(SparseRows.of_lists(np.zeros((1, 1), int)), others)[0, :, 0].tolist()


def test_a_rare_word_counts_for_more_than_a_common_one_whatever_its_case():
    rare, common, also_common, none = likeness_to_first(
        titled("Red LANTERN", "lantern,blue", "red cup", "red mug", "blue cup")
    )
    assert rare > max(common, also_common) > none == 0


def test_titles_with_no_spaces_are_alike_by_their_signs():
    shared, none = likeness_to_first(titled("红色灯笼", "蓝色灯笼", "茶杯"))
    assert shared > none == 0


def test_it_is_worked_out_again_only_when_attributes_or_items_change():
    catalogue = titled("red cup", "red mug")
    assert ContentVectors(catalogue).describes(catalogue.changed([("0", {"available": False})]))
    assert not ContentVectors(catalogue).describes(catalogue.changed([("new", {})]))
    for title in "plate", 5, None:
        assert likeness_to_first(catalogue.changed([("1", {"attributes": {"title": title}})])) == [0]


def test_a_value_of_one_word_is_as_like_itself_in_lower_case_as_in_upper():
    for value in "shoes", "Shoes":
        assert likeness_to_first(titled(value, value, "bags")) == pytest.approx([1, 0])
