"""The errors that a call to the service may raise."""

from collections.abc import Sequence


class ButforError(Exception):
    """Any of this package's errors."""


class RefusedError(ButforError):
    """The service has refused the call, and would again. The message names the cause, and `fields` those at fault."""

    def __init__(self, message: str, status: int = 0, fields: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.status = status
        self.fields = fields


class UnavailableError(ButforError):
    """The service could not be reached, or could not take the call just now."""
