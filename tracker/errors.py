"""The exceptions for errors that a user can cause. Their messages are shown to the user."""


class MiptrackError(Exception):
    """The base class. A message names the affected object, the cause and the remedy."""


class UsageError(MiptrackError):
    """The arguments are invalid, such as an unknown name or conflicting options."""


class InputError(MiptrackError):
    """An input, such as a file or a query, is missing or invalid."""


class StoreError(MiptrackError):
    """The database cannot be read or written."""


class SolverUnavailableError(MiptrackError):
    """A solver's package or licence is missing. This is not a failure of a configuration."""
