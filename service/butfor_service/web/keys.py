"""Who may call what. A route that is not named here takes the admin key."""

import base64
import binascii
import hmac
from urllib.parse import parse_qs

from starlette.types import ASGIApp, Receive, Scope, Send

from butfor.settings import Settings
from butfor_service.web.problems import problem
from butfor_service.web.public import IN_SCOPE, PublicRules
from butfor_service.web.rates import Rates

OPEN = frozenset({"/", "/metrics", "/healthz", "/readyz", "/docs", "/openapi.json", "/butfor.js"})
WITH_PUBLIC_KEY = frozenset({"/v1/recommendations", "/v1/pages", "/v1/feedback"})
WITH_API_KEY = WITH_PUBLIC_KEY | {"/v1/segment"}
IN_BROWSERS = frozenset({"/dashboard"})  # where the key may be a Basic password; they only read


class RequireKeys:
    """Middleware that checks the caller's key, before the body is read."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self.api_key, self.admin_key, self.public_key = (
            key.get_secret_value().encode() if key else b""
            for key in (settings.api_key, settings.admin_key, settings.public_key)
        )
        self._public, self._rates = settings.api_key and PublicRules(settings.api_key), Rates(settings.public_rate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http" and (self.api_key or self.admin_key):
            app = self._refusal(scope) or app
        await app(scope, receive, send)

    def _refusal(self, scope: Scope) -> ASGIApp | None:
        path, headers = scope["path"], dict(scope["headers"])
        given = _key(headers.get(b"authorization", b""), basic=path in IN_BROWSERS)
        is_api, is_admin = _is(given, self.api_key), _is(given, self.admin_key)
        if is_admin or path in OPEN or (is_api and path in WITH_API_KEY):
            return None
        if _is(given or _key_in_query(scope["query_string"]), self.public_key):
            return self._public_refusal(scope, headers)
        if path in IN_BROWSERS:
            ask = {"WWW-Authenticate": 'Basic realm="butfor", charset="UTF-8"'}
            return problem(401, "sign in with any name, and the admin key as the password", ask)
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


def _key(header: bytes, *, basic: bool) -> bytes:
    scheme, _, credentials = header.partition(b" ")
    if basic and scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except binascii.Error:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""
