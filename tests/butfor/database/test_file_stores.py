import pytest

from butfor.database.file_stores import file_store_errors, open_file_store
from butfor.errors import ButforError


def test_an_unknown_protocol_is_refused_by_the_name_of_its_setting(tmp_path):
    assert open_file_store(str(tmp_path), "BUTFOR_MODEL_URL")[1] == str(tmp_path)
    with pytest.raises(ButforError, match=r"^BUTFOR_MODEL_URL: .*nonesuch"):
        open_file_store("nonesuch://models", "BUTFOR_MODEL_URL")


@pytest.mark.parametrize(("advice", "ending"), [("", ""), ("Try again", ". Try again")])
def test_any_error_says_what_could_not_be_done(advice, ending):
    with pytest.raises(ButforError) as raised, file_store_errors("read a file", advice):
        raise KeyError("a")
    assert str(raised.value) == f"cannot read a file: KeyError('a'){ending}"
