"""Adding the attributes of `include` to answers."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from butfor.catalogue.attributes import Attributes
from butfor.errors import UnavailableError
from butfor.ids import UNKNOWN
from butfor.policy.policy import RecommendedList
from butfor.serving.included import Included, read_included, with_values
from butfor_service.recommendations.responses import Body, add_note
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.last_known import Cards

MOST_KEPT = 100_000  # of an item with one choice of attributes
READ_AT_ONCE = 500  # items, which a database gives well within a request's patience

Key = tuple[tuple[str, ...], str]  # the names that are included, and an item's id
Answer = tuple[RecommendedList, Body, bool]  # and whether it goes to the public key


class AttributeCache:
    """Keeps the attributes of the items that one worker shows, and reads the rest. When any of the catalogue's
    attributes change all are read again, and until they can be, the old ones serve."""

    def __init__(self, database: GuardedDatabase, remembered: Cards = ()) -> None:
        self._database = database
        self._as_of: Attributes | None = None
        self._fresh: dict[Key, Included] = {}
        self._stale: dict[Key, Included] = dict(remembered)
        self._cards: tuple[object, Cards] = None, ()

    def cards(self) -> Cards:
        """All that it holds, for a worker that has to start with no database."""
        if self._cards[0] != (state := (id(self._fresh), len(self._fresh))):
            self._cards = state, list((self._stale | self._fresh).items())
        return self._cards[1]

    async def describe(self, answers: Sequence[Answer]) -> None:
        """For a batch, whose lists are of one catalogue."""
        catalogue = answers[0][0].policy.catalogue
        if catalogue.attributes is not self._as_of or len(self._fresh) > MOST_KEPT:
            self._stale = self._fresh if len(self._stale) > MOST_KEPT else self._stale | self._fresh
            self._as_of, self._fresh = catalogue.attributes, {}
        fresh, keys = self._fresh, [_keys(*each) for each in answers]
        with suppress(UnavailableError):
            await self._read({key for theirs in keys for key in theirs if key and key not in fresh}, fresh)

        for (recommendation, body, _), theirs in zip(answers, keys, strict=True):
            found = [{} if key is None else fresh[key] if key in fresh else self._stale.get(key) for key in theirs]
            if None in found:
                add_note(body, "the database is not answering, so some attributes are missing")
            indices = recommendation.slate.items
            if recommendation.query.reranks:
                indices = catalogue.ids.find(key[1] if key else "" for key in theirs).tolist()
            included = with_values([each or {} for each in found], indices, recommendation.query.include, catalogue)
            for item, attributes in zip(body["items"], included, strict=True):
                item["attributes"] = attributes

    async def _read(self, keys: set[Key], into: dict[Key, Included]) -> None:
        by_names = defaultdict(list)
        for names, item_id in keys:
            by_names[names].append(item_id)
        for names, item_ids in by_names.items():
            for start in range(0, len(item_ids), READ_AT_ONCE):
                some = item_ids[start : start + READ_AT_ONCE]
                found = await self._database.read(partial(read_included, item_ids=some, names=names))
                into.update(zip(((names, id_) for id_ in some), found, strict=True))


def _keys(recommendation: RecommendedList, body: Body, is_public: bool) -> list[Key | None]:
    """A reranked list has whatever ids its caller sent. The public key must not learn of a draft by sending its id."""
    names, ids = tuple(recommendation.query.include), [item["item_id"] for item in body["items"]]
    if not recommendation.query.reranks:
        return [(names, id_) for id_ in ids]
    catalogue = recommendation.policy.catalogue
    meant, may_show = catalogue.meant_by(ids), catalogue.available if is_public else catalogue.listed
    pairs = zip(meant, catalogue.ids.find(meant).tolist(), strict=True)
    return [(names, id_) if index != UNKNOWN and may_show[index] else None for id_, index in pairs]
