"""Signing in and out."""

from fastapi import APIRouter, Request, Response

from butfor_service.console.shell.access import COOKIE, SIGNED_OUT
from butfor_service.console.shell.forms import Posted
from butfor_service.console.shell.frame import Frame
from butfor_service.console.shell.rendering import page, redirect, remember
from butfor_service.console.shell.sessions import Sessions
from butfor_service.web.parts import part

router = APIRouter(include_in_schema=False)


def sign_in_page(request: Request, status: int, back: str, fault: str = "", name: str = "") -> Response:
    """The form, which leads `back` to that page."""
    has_key = bool(part(request, Sessions).keys.admin)
    return page(
        request,
        "shell/sign_in.html",
        status,
        back=back,
        fault=fault,
        name=name,
        has_key=has_key,
        challenged=status == 401,
    )


@router.get("/dashboard/sign-in")
async def show_form(request: Request) -> Response:
    """With no keys there is nothing to ask."""
    if not part(request, Sessions).keys.are_set:
        return redirect(Frame(request).url())
    return sign_in_page(request, 200, "dashboard")


@router.post("/dashboard/sign-in")
async def sign_in(request: Request, form: Posted, back: str = "") -> Response:
    """A pasted key often has a space at its end."""
    sessions, key, name = part(request, Sessions), form.get("key"), form.get("name").strip()
    if not (cookie := sessions.open(key, name) or sessions.open(key.strip(), name)):
        return sign_in_page(request, 403, back, "That is neither the admin key nor the viewer key.", name)
    return remember(request, redirect(Frame(request).url_back(back)), COOKIE, cookie)


@router.post("/dashboard/sign-out")
async def sign_out(request: Request) -> Response:
    """In this browser, and for any copy of its cookie."""
    await part(request, Sessions).end(request.cookies.get(COOKIE, ""))
    return remember(request, redirect(Frame(request).url("sign-in", done="signed-out")), COOKIE, SIGNED_OUT)
