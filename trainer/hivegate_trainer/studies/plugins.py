"""Users' own functions, which a study file names as `module:function`. Naming one runs its module."""

import importlib
import inspect
import re
from collections.abc import Callable, Mapping
from typing import Any

_NAME = re.compile(r"[A-Za-z_][\w.]*:[A-Za-z_]\w*")
_used: dict[str, str] = {}


def resolve(name: str, built_in: Mapping[str, Callable[..., Any]]) -> Callable[..., Any]:
    """Raises ValueError, so that a schema can check a name."""
    if name.lower() in built_in:
        return built_in[name.lower()]
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is unknown; choose from {', '.join(built_in)}, or write module:function")
    module_name, _, function_name = name.partition(":")
    try:
        module = importlib.import_module(module_name)
    except (ImportError, SyntaxError) as error:
        raise ValueError(f"{name} cannot be imported: {error}; put its module beside the study file") from None
    if not callable(function := getattr(module, function_name, None)):
        raise ValueError(f"{module_name} has no function {function_name}")
    _used[name] = inspect.getsource(module)
    return function  # type: ignore[no-any-return]


def sources_in(text: str) -> list[str]:
    """The source of each resolved function's module that a text names. An edit there makes its runs stale."""
    return [source for name, source in sorted(_used.items()) if name in text]
