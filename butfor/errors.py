"""The errors that are meant for a person to read."""


class ButforError(Exception):
    """A refusal whose message names the cause, and where possible the cure."""


class NotFoundError(ButforError):
    """The thing that was named does not exist."""
