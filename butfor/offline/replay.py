"""The catalogue as past requests found it."""

from sqlalchemy import Connection

from butfor.catalogue.loading import load_catalogue
from butfor.policy.eligibility import Eligibility

REMEMBERED = 4  # workers take up a revision at different moments, so the log is nearly in order


class CatalogueReplay:
    """Steps through the catalogue's revisions, most cheaply in their order."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._remembered: dict[int, Eligibility] = {}

    def eligibility_at(self, revision: int) -> Eligibility:
        """What applies a request's rules to the catalogue of that revision."""
        if revision not in self._remembered:
            earlier = [known for known in self._remembered if known < revision]
            start = self._remembered[max(earlier)] if earlier else None
            if len(self._remembered) >= REMEMBERED:
                del self._remembered[min(self._remembered)]
            catalogue = load_catalogue(self._connection, start.catalogue if start else None, revision)
            self._remembered[revision] = start.over(catalogue) if start else Eligibility(catalogue)
        return self._remembered[revision]
