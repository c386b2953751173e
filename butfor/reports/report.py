"""What all reports have in common."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class Report(BaseModel):
    """Figures with names and types, from where they are worked out to where they are shown.

    Its JSON is what `--json` prints and a route answers. A field with a default that was not given is left out.
    """

    model_config = ConfigDict(frozen=True)

    def document(self) -> dict[str, Any]:
        """The report as JSON's own types."""
        return self.model_dump(mode="json", exclude_unset=True)
