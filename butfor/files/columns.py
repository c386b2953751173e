"""The columns that each kind of file has."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import polars as pl

from butfor.files.values import instants, numbers, words
from butfor.files.values.spelling import Spelling
from butfor.ids import MAX_ID_LENGTH


@dataclass(frozen=True)
class Column:
    """A column that butfor knows: how to read its cells, and what else a header may call it."""

    name: str
    read: Callable[[pl.Series, Spelling], pl.Series] = words.text
    expects: str = f"text of at most {MAX_ID_LENGTH} characters, with no NUL"
    synonyms: str = ""  # a file with two of these is refused. A file's digest rests on them, so they never change
    fallbacks: str = ""  # for a file with none of those: the first of these that it has
    required: bool = False
    blank_beside: tuple[str, ...] = ()  # a required cell may be empty where one of these is not
    stands_in_for: str = ""  # a required column that a file may lack if it has this one
    on_request: bool = False  # only a layout or --column feeds it
    part_of: str = ""  # a column that it goes into; when --column names that one, a layout does not feed this


@dataclass(frozen=True)
class FileKind:
    """A kind of file, such as events or items."""

    name: str
    columns: tuple[Column, ...]
    has_attributes: bool = False  # whether the other columns are kept


USER = Column(
    "user_id",
    synonyms="user uid visitorid visitor customerid customer clientid memberid",
    fallbacks="customerno customernumber custid shopperid buyerid accountid customeremail email emailaddress",
    required=True,
)
ITEM = Column(
    "item_id",
    synonyms="item iid productid product sku movieid articleid asin contentid",
    fallbacks="stockcode productcode productsku itemcode itemsku skuid skucode itemno itemnumber articleno "
    "articlenumber variantsku",
    required=True,
)
TIMESTAMP = Column(
    "timestamp",
    instants.instant,
    "a time since 1970 that can be read only one way: give its layout, as in --time-format '%d-%m-%Y %H:%M', "
    "or its unit since 1970 (s, ms, us or ns)",
    "time ts date datetime eventtime eventtimestamp createdat occurredat",
)
POSITION = Column("position", numbers.ordinal, "a whole number from 1 up", "pos rank slot")
VALUE = Column(
    "value",
    numbers.number,
    "a number that can be read only one way: for one such as 1,250, say --decimal point or --decimal comma",
)
RECOMMENDATION = Column("recommendation_id")
KEYS = "event_id", "order_id", "recommendation_id"  # which tie an event to others, and are often absent

_TRUTH = Column("", words.truth, "true or false")
_STOCK = Column("", words.stock, "true or false, in or out of stock, or a count")
_IDS = Column("", words.ids, f"a list of ids of at most {MAX_ID_LENGTH} characters")

# Only butfor's own exports have all of these, and they are read only from such a file.
EXPORTED = (
    RECOMMENDATION,
    replace(_TRUTH, name="explored"),
    Column("arm"),
    Column("model_version", numbers.ordinal, "a version number"),
)
IMPRESSIONS = FileKind(
    "impressions",
    (
        USER,
        ITEM,
        Column(
            "reward",
            numbers.reward,
            "0 or 1 (for ratings, say which count, as in --positive-from 4)",
            "rating click clicked isclick label",
            required=True,
            blank_beside=("arm",),  # exported while its window was open
        ),
        Column("source", words.source, "control, uniform or shortlist (--column source= ignores the column)"),
        TIMESTAMP,
        POSITION,
        Column("propensity", numbers.propensity, "above 0 and at most 1", "propensityscore pscore"),
        Column("placement"),
        *EXPORTED,
    ),
)

_ORDER_TIMES = (
    "orderdatetime ordertimestamp orderdate orderedat ordercreatedat invoicedate transactiondate transactiontime "
    "purchasedate purchasedat orderpurchasetimestamp saledate datecreated createddate eventdate tdat"
)
# What an event's value is worked out from; `imports/orders.py` has the rules.
PRICING = (
    replace(VALUE, name="quantity", fallbacks="qty units quantityordered qtyordered quantitypurchased orderquantity"),
    replace(VALUE, name="price", fallbacks="unitprice priceeach priceperunit itemprice productprice"),
    replace(VALUE, name="discount", on_request=True, part_of="value"),
    replace(VALUE, name="order_value", on_request=True, part_of="value"),
    replace(VALUE, name="order_discount", on_request=True, part_of="value"),
    replace(VALUE, name="refunded", on_request=True),
    replace(TIMESTAMP, name="refunded_at", on_request=True),
    Column("status", words.status, "sold, refunded, cancelled or unpaid", on_request=True),
)
CURRENCY = Column("currency", words.word, fallbacks="currencycode ordercurrency")  # only to warn of several
EVENTS = FileKind(
    "events",
    (
        replace(USER, blank_beside=("anonymous_id", "order_id")),
        replace(ITEM, blank_beside=(*KEYS, "order_value")),
        Column("type", words.word, synonyms="event eventtype eventname action feedbacktype"),
        replace(VALUE, synonyms="eventvalue revenue amount", fallbacks="linetotal rowtotal itemtotal itemrevenue"),
        replace(TIMESTAMP, fallbacks=_ORDER_TIMES),
        Column("event_id"),
        Column(
            "order_id",
            synonyms="order transactionid",
            fallbacks="ordernumber orderno orderref invoiceno invoicenumber invoiceid invoice receiptno receiptid",
        ),
        RECOMMENDATION,
        Column("anonymous_id", blank_beside=("user_id", "order_id"), stands_in_for="user_id"),
        *PRICING,
        CURRENCY,
    ),
)
LINKS = FileKind("links", (Column("anonymous_id", required=True), USER, TIMESTAMP))
ITEMS = FileKind(
    "items",
    (
        replace(ITEM, synonyms=f"{ITEM.synonyms} id"),
        replace(_STOCK, name="available", synonyms="isavailable instock"),
        VALUE,
        replace(_IDS, name="alias_ids"),
        replace(_TRUTH, name="blocked"),
        # How several rows make one item; `imports/merging.py` has the rules.
        replace(_STOCK, name="variant_available", on_request=True, part_of="available"),
        Column("parent", on_request=True),
        replace(_IDS, name="parent_names", on_request=True),
        replace(_TRUTH, name="secondary", on_request=True),
    ),
    has_attributes=True,
)
USERS = FileKind("users", (replace(USER, synonyms=f"{USER.synonyms} id"),), has_attributes=True)
PAIRS = FileKind("pairs", (USER, ITEM))
POLICY = FileKind(
    "policy",
    (ITEM, replace(POSITION, required=True), Column("probability", numbers.probability, "from 0 to 1", required=True)),
)
