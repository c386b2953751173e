"""Who may call what. A route that is not named here takes the admin key."""

import base64
import binascii
import hmac

from starlette.types import ASGIApp, Receive, Scope, Send

from butfor.settings import Settings
from butfor_service.web.problems import problem

OPEN = frozenset({"/", "/metrics", "/healthz", "/readyz", "/docs", "/openapi.json"})
WITH_API_KEY = frozenset({"/v1/recommendations", "/v1/feedback", "/v1/segment"})
IN_BROWSERS = frozenset({"/dashboard"})  # where the key may be a Basic password; they only read


class RequireKeys:
    """Middleware that checks the caller's key, before the body is read."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self.app = app
        self.api_key, self.admin_key = (
            key and key.get_secret_value().encode() for key in (settings.api_key, settings.admin_key)
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http" and (self.api_key or self.admin_key):
            app = self._refusal(scope["path"], dict(scope["headers"])) or app
        await app(scope, receive, send)

    def _refusal(self, path: str, headers: dict[bytes, bytes]) -> ASGIApp | None:
        given = _key(headers.get(b"authorization", b""), basic=path in IN_BROWSERS)
        is_api, is_admin = (bool(key and hmac.compare_digest(given, key)) for key in (self.api_key, self.admin_key))
        if is_admin or path in OPEN or (is_api and path in WITH_API_KEY):
            return None
        if path in IN_BROWSERS:
            ask = {"WWW-Authenticate": 'Basic realm="butfor", charset="UTF-8"'}
            return problem(401, "sign in with any name, and the admin key as the password", ask)
        if is_api:
            return problem(403, "this route takes the admin key, BUTFOR_ADMIN_KEY")
        return problem(401, "send a valid key, as Authorization: Bearer KEY", {"WWW-Authenticate": "Bearer"})


def _key(header: bytes, *, basic: bool) -> bytes:
    scheme, _, credentials = header.partition(b" ")
    if basic and scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except binascii.Error:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""
