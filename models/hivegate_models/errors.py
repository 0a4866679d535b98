"""The one exception of this package."""


class ModelError(Exception):
    """A model cannot be used. The message is one line that gives the cause and the remedy."""
