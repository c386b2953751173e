"""Refusing a change that another site's page has made a browser send, with the cookie or password that it keeps.

Browsers say where a request comes from, in headers that no page can set. Other programs send neither.
"""

import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers


def forgery_in(headers: Headers, *, has_keys: bool) -> str | None:
    """Why this request may be one."""
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")  # the first needs HTTPS or loopback
    is_ours = (
        site in ("same-origin", "none") if site else not origin or origin.partition("://")[2] == headers.get("host")
    )
    if not is_ours:
        return "another site's page may not make changes. If this page is butfor's, a proxy has changed the Host header"
    if origin and not (has_keys or _is_loopback(origin)):  # any site can point its own name at 127.0.0.1
        return "with no keys, a browser may make changes only at localhost: set BUTFOR_ADMIN_KEY"
    return None


def _is_loopback(origin: str) -> bool:
    try:
        host = urlsplit(origin).hostname or ""
        return host.rpartition(".")[2] == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
