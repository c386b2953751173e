"""From a template to a response."""

from importlib.metadata import version

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from butfor.reports import verdicts, wording
from butfor.times import now
from butfor_service.console.shell import chart, formats
from butfor_service.console.shell.frame import Frame

_TEMPLATES = Environment(
    loader=PackageLoader("butfor_service", "console"),
    autoescape=True,
    undefined=StrictUndefined,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals |= {
    "chart": chart,
    "verdicts": verdicts,
    "wording": wording,
    "now": now,
    "VERSION": version("butfor"),
}
_TEMPLATES.filters |= formats.FILTERS

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; connect-src 'self'; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'; img-src 'self' data:"
)


def page(request: Request, template: str, status: int = 200, /, **context: object) -> Response:
    """The template also gets the `frame`, and its `url`."""
    frame = Frame(request)
    html = _TEMPLATES.get_template(template).render(frame=frame, url=frame.url, **context)
    headers = {
        "Content-Security-Policy": _POLICY + " https: http:" * frame.shows_pictures,
        "Cache-Control": "no-store",
        "Referrer-Policy": "same-origin",  # an address may hold a person's id
        "X-Content-Type-Options": "nosniff",
    }
    return HTMLResponse(html, status, headers)


def redirect(url: str) -> Response:
    """After a form."""
    return RedirectResponse(url, 303)


def remember(request: Request, response: Response, name: str, value: str, seconds: int | None = None) -> Response:
    """Set a cookie, from a route just below /dashboard. With no path it holds for the console, wherever that is."""
    response.set_cookie(name, value, seconds, path=None, secure=request.url.scheme == "https", httponly=True)
    return response
