"""The frame around every page of the console, and the addresses by which pages point to each other."""

import re
from collections.abc import Mapping
from urllib.parse import urlencode

from starlette.requests import Request

from butfor.database.state import DatabaseState
from butfor.reports.pauses import REACH_NOTES
from butfor.settings import Settings
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import CALLER_IN_SCOPE, Caller, caller_may_open, may_see_people
from butfor_service.web.parts import part

PICTURES_COOKIE = "butfor_pictures"  # "yes" if this browser may load items' pictures from the shop's hosts

# What a page says after a change. Its address has only the key, as `done`, so a link cannot put its own words there.
NOTICES = {
    "paused": "Paused. Within two seconds everyone gets the old recommender's lists.",
    "resumed": "Resumed.",
    **{f"paused-{reach}": f"Paused. {note}" for reach, note in REACH_NOTES.items()},
    **{f"resumed-{reach}": f"Resumed. {note}" for reach, note in REACH_NOTES.items()},
    "started": "The experiment has started.",
    "ramped": "More people now take part.",
    "stopped": "The experiment has stopped.",
    "saved": "The placement is saved, and is in force within two seconds.",
    "deleted": "The placement is deleted.",
    "erased": "The person is erased.",
    "erasing": "The person is erased. The archive's files are still being rewritten.",
    "unlinked": "The link is undone.",
    "blocked": "The item is blocked, and leaves every list within two seconds.",
    "unblocked": "The item is no longer blocked.",
    "promoted": "The version is promoted. Workers serve it as soon as they have loaded it.",
    "rolled-back": "Rolled back. Scheduled training will not replace this version until you promote one.",
    "undone": "The import is undone. Models forget it when they are next trained.",
    "undoing": "The import is large, and is still being undone. The list of changes will say when that is done.",
    "key-created": "The key is created, and works within two seconds.",
    "key-revoked": "The key is revoked.",
    "checking-first": "You changed how the file is read, so it gets another dry run before it can be imported.",
    "discarded": "The upload is deleted.",
    "signed-out": "You are signed out.",
}
# These say that a request changed nothing, and so are not shown as a success.
NOTICES_OF_NO_CHANGE = {
    "stopped-already": "It had been stopped already, so this changed nothing. See below whose lists people get now.",
    "placement-gone": "No placement of that name is stored any more.",
    "link-gone": "Those two ids are no longer linked to each other. Nothing more was done.",
    "active-already": "That version is the active one already. Nothing more was done.",
    "import-gone": "That import is no longer there to be undone.",
    "key-gone": "No key of that name works any more.",
}
_PAGE_ADDRESS = re.compile(r"dashboard(/[a-z-]+)?(\?[!-~]*)?")  # relative to the service's root


class PageFrame:
    """What the header, banners and footer of a page need to know about one request, and a builder of its links.

    The links are relative to the request's own address, so that a proxy may serve the console under any prefix.
    """

    def __init__(self, request: Request) -> None:
        self._request = request
        depth: int = request.scope["path"].count("/") - 1
        self.root = "../" * depth  # leads from this page to the service's root
        self.method = request.method
        self.caller: Caller | None = request.scope.get(CALLER_IN_SCOPE)
        self.can_change = self.caller is not None and self.caller.role == "admin"
        self.sees_people = may_see_people(request)
        watcher = part(request, Watcher)
        self.paused = watcher.controls.state.paused
        self.is_pause_stored = watcher.stored_state.paused
        self.database_up = part(request, GuardedDatabase).writable
        # Otherwise a report that this worker lacks may well exist, so a page must not say that there is none.
        self.reports_are_current = self.database_up and not watcher.is_from_last_known
        self.currency = part(request, Settings).currency
        self.markets = sorted(watcher.policies.catalogue.offers.markets)
        self.shows_pictures = request.cookies.get(PICTURES_COOKIE) == "yes"
        done = request.query_params.get("done", "")
        self.notice = NOTICES_OF_NO_CHANGE.get(done) or _notice_if_still_true(done, watcher.controls.state)
        self.notice_tone = "warning" if done in NOTICES_OF_NO_CHANGE else "ok"

    def url(self, page: str = "", /, **query: object) -> str:
        """Return the relative URL of /dashboard/`page`, or with no `page` of the overview.

        The values of `query` that are not None become its query string.
        """
        return self.root + _with_query(f"dashboard/{page}".rstrip("/"), query)

    def may_open(self, page: str = "") -> bool:
        """Return whether the caller's role opens /dashboard/`page`, so that a link to it is worth showing."""
        return caller_may_open(self._request, f"GET /dashboard/{page}".rstrip("/"))

    @property
    def here(self) -> str:
        """The address to come back to after a form, which is this page's own, in the form that `url_back` takes.

        A page that only asks for a confirmation gives the address of the page that led to it.
        """
        query = {name: value for name, value in self._request.query_params.items() if name != "done"}
        own_address = _with_query(self._request.scope["path"].removeprefix("/"), query)
        for address in own_address, query.get("back", ""):
            if _PAGE_ADDRESS.fullmatch(address):
                return address
        return "dashboard"

    def url_back(self, back: str, **query: object) -> str:
        """Return the relative URL of the page `back`, which a form came from, with `query` added.

        A `back` that is not one of the console's pages leads to the overview, so no link can redirect to another site.
        """
        address = back if _PAGE_ADDRESS.fullmatch(back) else "dashboard"
        return self.root + _with_query(address, query)


def _notice_if_still_true(done: str, state: DatabaseState) -> str | None:
    """Return the notice with this key, unless somebody has since reversed what it reports."""
    is_reversed = {
        "paused": not state.paused,
        "resumed": state.paused,
        "promoted": state.rolled_back,
        "rolled-back": not state.rolled_back,
    }
    for change, has_been_reversed in is_reversed.items():
        if has_been_reversed and done.startswith(change):
            return None
    return NOTICES.get(done)


def _with_query(address: str, query: Mapping[str, object]) -> str:
    """Return the address, which may have a query already, with the parameters that are not None added to it."""
    encoded = urlencode({name: value for name, value in query.items() if value is not None})
    if not encoded:
        return address
    separator = "&" if "?" in address else "?"
    return address + separator + encoded
