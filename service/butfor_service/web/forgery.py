"""The defence against cross-site request forgery.

Another site's page can make a browser send a change, with the cookie or the password that the browser keeps for
butfor. Browsers say where a request comes from, in two headers that no page can set. Other programs send neither.
"""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers


def forgery_reason(headers: Headers, *, has_keys: bool) -> str | None:
    """Return why a request with these headers may have been forged by another site's page, or None if it is safe.

    `has_keys` says whether the service requires keys. With none, a browser is trusted only at a loopback address.
    """
    if not _is_same_origin(headers):
        return "another site's page may not make changes. If this page is butfor's, a proxy has changed the Host header"
    origin = headers.get("origin")
    # Any site can point its own name at 127.0.0.1, and its pages then count as the same origin.
    if origin and not has_keys and not _is_loopback(origin):
        return "with no keys, a browser may make changes only at localhost: set BUTFOR_ADMIN_KEY"
    return None


def _is_same_origin(headers: Headers) -> bool:
    """Return whether a request comes from one of butfor's own pages, or from no page at all."""
    if fetch_site := headers.get("sec-fetch-site"):  # browsers send it only over HTTPS or to loopback
        return fetch_site in ("same-origin", "none")
    origin = headers.get("origin")
    return not origin or origin.partition("://")[2] == headers.get("host")


def _is_loopback(origin: str) -> bool:
    """Return whether an origin's host is localhost, a name below it, or a loopback address."""
    try:
        host = urlsplit(origin).hostname or ""
        return host.rpartition(".")[2] == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
