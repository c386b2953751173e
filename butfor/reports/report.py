"""The base class of all reports."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Report(BaseModel):
    """An immutable set of named, typed figures, which is carried from where they are computed to where they are shown.

    Its JSON is what `--json` prints and a route answers. A field that was never set is left out of the JSON.
    """

    model_config = ConfigDict(frozen=True)

    def document(self) -> dict[str, Any]:
        """Return the report as a dictionary of plain JSON values, without the fields that were never set."""
        return self.model_dump(mode="json", exclude_unset=True)
