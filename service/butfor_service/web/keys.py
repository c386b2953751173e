"""Who may call what. A route that is not named here takes the admin key, or to read it, the viewer's."""

import base64
import binascii
import hmac
from urllib.parse import parse_qs

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from butfor.settings import Settings
from butfor_service.web import callers
from butfor_service.web.callers import Caller, Role, is_console
from butfor_service.web.forgery import forgery_in
from butfor_service.web.problems import problem
from butfor_service.web.public import IN_SCOPE, PublicRules
from butfor_service.web.rates import Rates

DOCS = frozenset({"/docs", "/docs/swagger-ui.css", "/docs/swagger-ui-bundle.js"})
OPEN = DOCS | {"/", "/metrics", "/healthz", "/readyz", "/openapi.json", "/butfor.js"}
WITH_PUBLIC_KEY = frozenset({"/v1/recommendations", "/v1/pages", "/v1/feedback"})
WITH_API_KEY = WITH_PUBLIC_KEY | {"/v1/segment"}
READING = "GET", "HEAD"


class Keys:
    """The keys that are set. Any other is empty."""

    def __init__(self, settings: Settings) -> None:
        self.api, self.admin, self.viewer, self.public = (
            key.get_secret_value().encode() if key else b""
            for key in (settings.api_key, settings.admin_key, settings.viewer_key, settings.public_key)
        )
        self.are_set = bool(self.api or self.admin)

    def role_of(self, given: bytes) -> Role | None:
        """If it is the admin's or the viewer's."""
        return "admin" if _is(given, self.admin) else "viewer" if _is(given, self.viewer) else None


class RequireKeys:
    """Middleware that checks the caller's key, before the body is read. The console has sessions too, and so is only
    told whose key has come."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app, self._keys = app, Keys(settings)
        self._public, self._rates = settings.api_key and PublicRules(settings.api_key), Rates(settings.public_rate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http":
            app = self._forgery(scope) or (self._keys.are_set and self._refusal(scope)) or app
        await app(scope, receive, send)

    def _forgery(self, scope: Scope) -> ASGIApp | None:
        """No page can make a browser send a bearer key that the page does not have."""
        path, has_keys = scope["path"], self._keys.are_set
        if path in WITH_API_KEY or scope["method"] in READING or (has_keys and not is_console(path)):
            return None
        reason = forgery_in(Headers(scope=scope), has_keys=has_keys)
        return problem(403, reason) if reason else None

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        path, headers = scope["path"], dict(scope["headers"])
        name, given = _credentials(headers.get(b"authorization", b""), basic=is_console(path))
        is_api = _is(given, self._keys.api)
        if (is_api and path in WITH_API_KEY) or path in OPEN:
            return None
        role = self._keys.role_of(given)
        if not role and _is(given or _key_in_query(scope["query_string"]), self._keys.public):
            return self._public_refusal(scope, headers)
        if is_console(path):
            scope[callers.IN_SCOPE] = role and Caller(role, "bearer" if name is None else "password", name or "")
            return None
        if role == "admin" or (role == "viewer" and scope["method"] in READING):
            return None
        if role:
            return problem(403, "the viewer key can only read")
        if is_api:
            return problem(403, "this route takes the admin key, BUTFOR_ADMIN_KEY")
        return problem(401, "send a valid key, as Authorization: Bearer KEY", {"WWW-Authenticate": "Bearer"})

    def _public_refusal(self, scope: Scope, headers: dict[bytes, bytes]) -> ASGIApp | None:
        """A call that is let in is marked. Its body is JSON whatever it says, as a beacon sends it as plain text."""
        if scope["path"] not in WITH_PUBLIC_KEY:
            return problem(403, f"the public key opens only {', '.join(sorted(WITH_PUBLIC_KEY))}")
        if not self._rates.allows(scope["client"][0] if scope["client"] else ""):
            return problem(429, "this address has called with the public key more often than BUTFOR_PUBLIC_RATE allows")
        scope[IN_SCOPE], scope["headers"] = self._public, [*(headers | {b"content-type": b"application/json"}).items()]
        return None


def _is(given: bytes, key: bytes) -> bool:
    return bool(key and hmac.compare_digest(given, key))


def _key_in_query(query: bytes) -> bytes:
    return parse_qs(query.decode("latin-1")).get("key", [""])[0].encode()


def _credentials(header: bytes, *, basic: bool) -> tuple[str | None, bytes]:
    """The name, if the key is a password, and the key."""
    scheme, _, credentials = header.partition(b" ")
    if basic and scheme.lower() == b"basic":
        try:
            name, _, key = base64.b64decode(credentials).partition(b":")
        except binascii.Error:
            return None, b""
        return name.decode(errors="replace"), key
    return None, credentials.strip() if scheme.lower() == b"bearer" else b""
