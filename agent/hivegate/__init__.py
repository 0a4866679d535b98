"""Hivegate: intrusion detection for a gateway.

This is the whole public API. Its names are imported on first use, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hivegate.api import Alert, InputError, ModelError, flows, replay

__all__ = ["Alert", "InputError", "ModelError", "flows", "replay"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("hivegate.api"), name)
