"""The catalogue as past requests found it."""

from sqlalchemy import Connection

from butfor.catalogue.loading import load_catalogue
from butfor.policy.eligibility import Eligibility

CACHED_REVISIONS = 4  # workers take up a revision at different moments, so the log is only nearly in order


class CatalogueReplay:
    """A reader of the catalogue's past revisions, which is quickest when they are asked for in ascending order."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._by_revision: dict[int, Eligibility] = {}

    def eligibility_at(self, revision: int) -> Eligibility:
        """Return the `Eligibility` that applies requests' rules to the catalogue as it stood at this revision."""
        if revision not in self._by_revision:
            earlier = [cached for cached in self._by_revision if cached < revision]
            start = self._by_revision[max(earlier)] if earlier else None
            if len(self._by_revision) >= CACHED_REVISIONS:
                del self._by_revision[min(self._by_revision)]
            catalogue = load_catalogue(self._connection, start.catalogue if start else None, revision)
            self._by_revision[revision] = start.over(catalogue) if start else Eligibility(catalogue)
        return self._by_revision[revision]
