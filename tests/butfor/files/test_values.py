from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from butfor.files import values
from butfor.files.values import Spelling
from butfor.times import from_datetime, rfc3339


def instant(cell, time_format=None):
    found = values.instant(pl.Series([cell]), Spelling(time_format=time_format))[0]
    return None if found is None else rfc3339(found)


@pytest.mark.parametrize(
    ("cell", "meant"),
    [
        ("1433221332117", "2015-06-02T05:02:12.117000Z"),
        ("978300760", "2000-12-31T22:12:40Z"),
        ("978300760.25", "2000-12-31T22:12:40.250000Z"),
        ("1433221332117123456", "2015-06-02T05:02:12.117123Z"),
        ("2020-11-15T17:09:31.8350000Z", "2020-11-15T17:09:31.835000Z"),
        ("2020-11-15 17:09:31 UTC", "2020-11-15T17:09:31Z"),
        ("2020-11-15 17:09:31 +0530", "2020-11-15T11:39:31Z"),
        ("2020-11-15 17:09:31-08", "2020-11-16T01:09:31Z"),
        ("2020-11-15 17:09 CET", "2020-11-15T16:09:00Z"),
        ("2020-07-15T17:09:31+02:00[Europe/Paris]", "2020-07-15T15:09:31Z"),
        ("2020-07-15 17:09:31 America/New_York", "2020-07-15T21:09:31Z"),
        ("2020/1/5 7:09", "2020-01-05T07:09:00Z"),
        ("2020-11-15", "2020-11-15T00:00:00Z"),
        *((cell, None) for cell in ("12-03-2021 05:03", "1/2/24", "20201115", "202011151709", "44150.5")),
        *((cell, None) for cell in ("1.43322E+12", "2020-02-30", "2020-11-15 17:09 IST", "2020-11-15 5:09 PM")),
    ],
)
def test_a_time_is_read_only_if_it_has_one_meaning(cell, meant):
    assert instant(cell) == meant


def test_an_ambiguous_time_asks_for_its_format(butfor):
    content = "user_id,item_id,timestamp\nu,i,12-03-2021 05:03\n"
    assert "--time-format" in butfor.refusal("import", "events", butfor.file(content))
    butfor.load("events", content, "--time-format", "%d-%m-%Y %H:%M")
    assert butfor.export("events")["timestamp"][0] == datetime(2021, 3, 12, 5, 3, tzinfo=UTC)
    assert "%z" in butfor.refusal("import", "events", butfor.file(content), "--time-format", "%d-%m-%Y %H:%M %Z")
    assert instant("1/2/24 10:00:00.5", "%d/%m/%y %H:%M:%S.%f") == "2024-02-01T10:00:00.500000Z"
    assert instant("86400", "s") == "1970-01-02T00:00:00Z"


@given(st.integers(0, 30 * 365 * 86400 * 10**6), st.integers(-48, 56))
def test_every_spelling_of_a_moment_gives_that_moment(offset, quarters):
    moment = datetime(1991, 1, 1, tzinfo=UTC) + timedelta(microseconds=offset)
    local, micros = (moment.astimezone(timezone(timedelta(minutes=15 * quarters))), from_datetime(moment))
    cells = [local.isoformat(), local.isoformat(" "), f"{moment:%Y-%m-%d %H:%M:%S.%f}", str(micros)]
    cells += [f"{micros // 1000}.{micros % 1000:03}", f"{micros // 10**6}.{micros % 10**6:06}"]
    assert values.instant(pl.Series(cells), Spelling()).to_list() == [micros] * len(cells)


@pytest.mark.parametrize(
    ("cells", "delimiter", "meant"),
    [
        (["1,234", "0.5"], ";", [1.234, 0.5]),
        (["1.234", "15"], ";", [None, 15]),
        (["1,234", "39,8"], "\t", [None, 39.8]),
        (["1.234,56", "1,234.56", "inf", "$5"], ",", [None] * 4),
    ],
)
def test_a_number_that_could_be_two_is_none(cells, delimiter, meant):
    assert values.number(pl.Series(cells), Spelling(delimiter)).to_list() == meant
