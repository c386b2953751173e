"""The columns that each kind of file has, and how a file's own headers are matched to them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import polars as pl

from butfor.errors import ButforError
from butfor.files import values
from butfor.ids import MAX_ID_LENGTH


@dataclass(frozen=True)
class Column:
    """A column that butfor knows: how to read its cells, and what else a header may call it."""

    name: str
    read: Callable[[pl.Series, values.Spelling], pl.Series] = values.text
    expects: str = f"text of at most {MAX_ID_LENGTH} characters, with no NUL"
    synonyms: str = ""
    required: bool = False
    blank_beside: tuple[str, ...] = ()  # a required cell may be empty where one of these is not
    stands_in_for: str = ""  # a required column that a file may lack if it has this one


@dataclass(frozen=True)
class Kind:
    """A kind of file, such as events or items."""

    columns: tuple[Column, ...]
    has_attributes: bool = False  # whether the other columns are kept


USER = Column("user_id", synonyms="user uid visitorid visitor customerid customer clientid memberid", required=True)
ITEM = Column("item_id", synonyms="item iid productid product sku movieid articleid asin contentid", required=True)
TIMESTAMP = Column(
    "timestamp",
    values.instant,
    "a time since 1970 that can be read only one way: give its layout, as in --time-format '%d-%m-%Y %H:%M', "
    "or its unit since 1970 (s, ms, us or ns)",
    "time ts date datetime eventtime eventtimestamp createdat occurredat",
)
POSITION = Column("position", values.ordinal, "a whole number from 1 up", "pos rank slot")
VALUE = Column("value", values.number, "a plain number such as 1234.5")
RECOMMENDATION = Column("recommendation_id")
KEYS = "event_id", "order_id", "recommendation_id"  # which tie an event to others, and are often absent

# Only butfor's own exports have all of these, and they are read only from such a file.
EXPORTED = (
    RECOMMENDATION,
    Column("explored", values.truth, "true or false"),
    Column("arm"),
    Column("model_version", values.ordinal, "a version number"),
)
IMPRESSIONS = Kind(
    (
        USER,
        ITEM,
        Column(
            "reward",
            values.reward,
            "0 or 1 (for ratings, say which count, as in --positive-from 4)",
            "rating click clicked isclick label",
            required=True,
            blank_beside=("arm",),  # exported while its window was open
        ),
        Column("source", values.source, "control, uniform or shortlist (--column source= ignores the column)"),
        TIMESTAMP,
        POSITION,
        Column("propensity", values.propensity, "above 0 and at most 1", "propensityscore pscore"),
        Column("placement"),
        *EXPORTED,
    )
)
EVENTS = Kind(
    (
        replace(USER, blank_beside=("anonymous_id",)),
        replace(ITEM, blank_beside=KEYS),
        Column("type", values.word, synonyms="event eventtype eventname action feedbacktype"),
        replace(VALUE, synonyms="eventvalue revenue amount"),
        TIMESTAMP,
        Column("event_id"),
        Column("order_id", synonyms="order transactionid"),
        RECOMMENDATION,
        Column("anonymous_id", blank_beside=("user_id",), stands_in_for="user_id"),
    )
)
LINKS = Kind((Column("anonymous_id", required=True), USER, TIMESTAMP))
ITEMS = Kind(
    (
        replace(ITEM, synonyms=f"{ITEM.synonyms} id"),
        Column("available", values.truth, "true or false", "isavailable instock"),
        VALUE,
    ),
    has_attributes=True,
)
USERS = Kind((replace(USER, synonyms=f"{USER.synonyms} id"),), has_attributes=True)
PAIRS = Kind((USER, ITEM))
POLICY = Kind(
    (ITEM, replace(POSITION, required=True), Column("probability", values.probability, "from 0 to 1", required=True))
)


def untyped(header: str) -> str:
    """Without RecBole's suffix, as in `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", header)


def _plain(header: str) -> str:
    return re.sub(r"[\W_]+", "", untyped(header.strip()).casefold())


def _candidates(column: Column, headers: Sequence[str], chosen: Mapping[str, str]) -> list[str]:
    name = chosen.get(column.name, column.name)
    if name in headers or not name:
        return [name] if name else []
    named = [header for header in headers if _plain(header) == _plain(name)]
    if named or column.name in chosen:
        return named
    free = [header for header in headers if header not in chosen.values()]
    return [header for header in free if _plain(header) in column.synonyms.split()]


def likeness(kind: Kind, chosen: Mapping[str, str], cells: Sequence[str]) -> int:
    """How much a line's cells look like this kind's header. A column's own name counts for more than a synonym, which a
    title may hold by chance."""
    found = ((c, _candidates(c, cells, chosen)) for c in kind.columns)
    return sum(1 + (_plain(headers[0]) not in c.synonyms.split()) for c, headers in found if headers)


def match(kind: Kind, headers: Sequence[str], chosen: Mapping[str, str]) -> dict[Column, str]:
    """The header that feeds each column. `chosen` holds the --column flags."""
    names = [column.name for column in kind.columns]
    if unknown := chosen.keys() - names:
        raise ButforError(f"--column {min(unknown)}=… is not one of {', '.join(names)}")
    foreign = kind is IMPRESSIONS and not all(column.name in headers for column in EXPORTED)
    spared = {c.stands_in_for for c in kind.columns if c.stands_in_for and _candidates(c, headers, chosen)}
    matched = {}
    for column in kind.columns:
        found = [] if foreign and column in EXPORTED else _candidates(column, headers, chosen)
        if len(found) > 1:
            raise ButforError(
                f"{column.name} could be {' or '.join(map(repr, found))}: "
                f"choose, as in --column '{column.name}={found[0]}'"
            )
        if found:
            matched[column] = found[0]
        elif (column.required and column.name not in spared) or chosen.get(column.name):
            shown = ", ".join(repr(header[:40]) for header in headers[:30])
            raise ButforError(
                f"there is no column for {column.name}; the columns found are {shown}. Name it "
                f"with --column {column.name}=HEADER or, if the file has no header, give one, "
                f"as in --header {','.join(c.name for c in kind.columns if c.required)}"
            )
    return matched
