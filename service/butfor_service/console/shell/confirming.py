"""The confirmation before each change: none is made until the person has read what it does."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import Request, Response

from butfor_service.console.shell.forms import PostedForm
from butfor_service.console.shell.rendering import render_page


@dataclass(frozen=True, kw_only=True)
class Confirmation:
    """The contents of the page that asks a person to confirm a change."""

    title: str
    effects: Sequence[str]  # paragraphs that say what the change does
    points: Sequence[str] = ()  # a bulleted list below them
    button: str
    cancel_url: str
    is_final: bool = False  # the change cannot be taken back
    back_to_form: bool = False  # cancelling posts the form to `cancel_url`, so that nothing typed is lost
    # It stands for the state that the page describes, such as a revision. If that changes, the person is asked again.
    state_token: str = "yes"

    def page_unless_confirmed(self, request: Request, form: PostedForm) -> Response | None:
        """Return the page that asks for this confirmation, or None if the posted form shows that it has been given.

        The page posts the same form to the same route again, with the field `confirmed` set to `state_token`.
        """
        if form.get("confirmed") == self.state_token:
            return None
        return render_page(
            request,
            "shell/confirm.html",
            confirmation=self,
            fields={name: text for name, text in form.fields.items() if name != "confirmed"},
            is_asked_again="confirmed" in form.fields,
        )
