"""No change is made until the person has read what it does."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import Request, Response

from butfor_service.console.shell.forms import Form
from butfor_service.console.shell.rendering import page


@dataclass(frozen=True)
class Question:
    """What to ask before a change."""

    title: str
    effects: Sequence[str]
    button: str
    cancel: str  # the address to go back to
    points: Sequence[str] = ()
    is_final: bool = False  # it cannot be taken back
    back_to_form: bool = False  # cancelling posts the form there, so that nothing typed is lost
    about: str = "yes"  # the state of things that it describes; if that has changed, the person is asked again

    def unless_confirmed(self, request: Request, form: Form) -> Response | None:
        """The page that asks, or None if this form is its answer."""
        if form.get("confirmed") == self.about:
            return None
        fields = {name: text for name, text in form.fields.items() if name != "confirmed"}
        return page(request, "shell/confirm.html", question=self, fields=fields, again="confirmed" in form.fields)
