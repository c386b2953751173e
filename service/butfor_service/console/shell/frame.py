"""What stands around every page, and how pages point to each other."""

import re
from collections.abc import Mapping
from urllib.parse import urlencode

from starlette.requests import Request

from butfor.settings import Settings
from butfor_service.runtime.database import GuardedDatabase
from butfor_service.runtime.watcher import Watcher
from butfor_service.web.callers import IN_SCOPE, Caller
from butfor_service.web.parts import part

PICTURES = "butfor_pictures"  # a cookie: this browser may load items' pictures from the shop's hosts

# By the `done` of a page's address, so that a link cannot put words of its own there.
NOTICES = {
    "paused": "Paused. Within two seconds everyone gets the old recommender's lists.",
    "resumed": "Resumed.",
    "started": "The experiment has started.",
    "ramped": "More people now take part.",
    "stopped": "The experiment has stopped.",
    "saved": "The placement is saved, and is in force within two seconds.",
    "deleted": "The placement is deleted.",
    "erased": "The person is erased.",
    "erasing": "The person is erased. The archive's files are still being rewritten.",
    "unlinked": "The link is undone.",
    "promoted": "The version is promoted. Workers serve it as soon as they have loaded it.",
    "rolled-back": "Rolled back. Scheduled training will not replace this version until you promote one.",
    "undone": "The import is undone. Models forget it when they are next trained.",
    "undoing": "The import is large, and is still being undone. The list of changes will say when that is done.",
    "signed-out": "You are signed out.",
}
_A_PAGE = re.compile(r"dashboard(/[a-z-]+)?(\?[!-~]*)?")


class Frame:
    """One request's. Its addresses are relative, so that a proxy may serve the console under any prefix."""

    def __init__(self, request: Request) -> None:
        self._request = request
        self.root: str = "../" * (request.scope["path"].count("/") - 1)
        self.method = request.method
        self.caller: Caller | None = request.scope.get(IN_SCOPE)
        self.can_change = self.caller is not None and self.caller.role == "admin"
        self.paused = part(request, Watcher).controls.state.paused
        self.database_up = part(request, GuardedDatabase).writable
        self.currency = part(request, Settings).currency
        self.shows_pictures = request.cookies.get(PICTURES) == "yes"
        self.notice = NOTICES.get(request.query_params.get("done", ""))

    def url(self, page: str = "", /, **query: object) -> str:
        """Of a page below /dashboard."""
        return self.root + _address(f"dashboard/{page}".rstrip("/"), query)

    @property
    def here(self) -> str:
        """This page, as `url_back` takes it; or if it only asks for a confirmation, the one that led here."""
        query = {name: value for name, value in self._request.query_params.items() if name != "done"}
        here = _address(self._request.scope["path"][1:], query)
        return next(filter(_A_PAGE.fullmatch, (here, query.get("back", ""))), "dashboard")

    def url_back(self, back: str, **query: object) -> str:
        """Of the page that a form came from. Anything that is not one of the console's leads to the overview."""
        return self.root + _address(back if _A_PAGE.fullmatch(back) else "dashboard", query)


def _address(start: str, query: Mapping[str, object]) -> str:
    encoded = urlencode({name: value for name, value in query.items() if value is not None})
    return f"{start}{'&' if '?' in start else '?'}{encoded}" if encoded else start
