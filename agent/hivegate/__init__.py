"""Hivegate: intrusion detection for a gateway.

This is the whole public API. Its names are imported on first use, so that the command starts quickly.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hivegate.api import flows, replay
    from hivegate.errors import InputError
    from hivegate.incidents.alerts import Alert
    from hivegate.name_scores import NameScore, score_names
    from hivegate_models.errors import ModelError

__all__ = ["Alert", "InputError", "ModelError", "NameScore", "flows", "replay", "score_names"]
_MODULES = {
    "Alert": "hivegate.incidents.alerts",
    "InputError": "hivegate.errors",
    "ModelError": "hivegate_models.errors",
    "NameScore": "hivegate.name_scores",
    "flows": "hivegate.api",
    "replay": "hivegate.api",
    "score_names": "hivegate.name_scores",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
