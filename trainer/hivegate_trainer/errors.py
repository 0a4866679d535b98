"""The one exception of this package."""


class DataError(Exception):
    """A table or a study cannot be used. The message is one line that gives the cause and the remedy."""
