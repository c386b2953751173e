"""The errors that are meant for a person to read."""


class ButforError(Exception):
    """A refusal whose message names the cause, and where possible the cure."""


class NotFoundError(ButforError):
    """The thing that was named does not exist."""


class UnavailableError(ButforError):
    """Nothing was answered or lost, and the same call may work in a moment."""


class InvalidError(ButforError):
    """What was asked for could never be done, whatever the state of things."""
