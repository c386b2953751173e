"""What a browser posts. A field's name is a path, such as `pins.2.position`."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, TypeVar
from urllib.parse import parse_qsl

from fastapi import Depends, Request
from pydantic import BaseModel, ValidationError

from butfor.errors import InvalidError
from butfor_service.web.problems import faults_in

MAX_FIELDS = 5000

Draft = TypeVar("Draft", bound=BaseModel)


class Form:
    """A form's fields. Its buttons `add` and `remove` name a field to add, and a row to take out."""

    def __init__(self, fields: Mapping[str, str]) -> None:
        self.added, removed = fields.get("add"), f"{fields.get('remove')}."
        self.fields = {
            name: text
            for name, text in fields.items()
            if name not in ("add", "remove") and not name.startswith(removed)
        }
        if self.added:
            self.fields[self.added] = ""

    def get(self, name: str) -> str:
        """Empty if it was not sent."""
        return self.fields.get(name, "")

    def as_draft(self, kind: type[Draft]) -> Draft:
        """A draft holds text as it was typed, so that the form can be shown again whatever is wrong with it."""
        tree: dict[str, Any] = {}
        try:
            for name, text in self.fields.items():
                *path, leaf = name.split(".")
                node = tree
                for step in path:
                    node = node.setdefault(step, {})
                node[leaf] = text.strip()
            return kind.model_validate(tree)
        except (AttributeError, TypeError, ValidationError):
            raise InvalidError("those are not this form's fields: load the page again") from None


async def _read(request: Request) -> Form:
    try:
        pairs = parse_qsl((await request.body()).decode(), keep_blank_values=True, max_num_fields=MAX_FIELDS)
    except ValueError:
        raise InvalidError(f"a form is UTF-8, with at most {MAX_FIELDS:,} fields") from None
    return Form(dict(pairs))


Posted = Annotated[Form, Depends(_read)]


def faults_of(error: Exception, labels: Mapping[str, str]) -> list[str]:
    """What is wrong with a draft. Each of pydantic's faults stands under the label that its field has on the page."""
    if not isinstance(error, ValidationError):
        return [re.sub(r"--(\w+)", r"“\1”", str(error))]  # the form has no flags
    faults = []
    for fault in faults_in(error.errors()):
        name, *within = re.sub(r"\[[^\]]*\]", "", fault.field).rstrip(".").split(".")
        detail = f" ({within[-1]})" if within else ""
        faults.append(f"{labels.get(name, name)}{detail}: {fault.message.removeprefix('Input ')}")
    return faults
