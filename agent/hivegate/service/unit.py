"""Asking systemd to start and stop the service."""

import time
from contextlib import suppress

from hivegate.errors import InputError
from hivegate.service.layout import UNIT
from hivegate.service.programs import run

_SETTLE_S = 3
"""A service that says that it is ready and then dies has not started."""


def systemctl(*arguments: str) -> str:
    return run("systemctl", *arguments, doing=f"systemctl {arguments[0]}").strip()


def is_wanted() -> bool:
    """Running, or trying to."""
    return _property("ActiveState") not in ("inactive", "failed")


def restart() -> None:
    """Returns once the service is running from the files as they are now."""
    systemctl("daemon-reload")
    since = time.time()
    with suppress(InputError):
        systemctl("restart", UNIT.name)
        process = _property("MainPID")
        time.sleep(_SETTLE_S)
        if _property("ActiveState") == "active" and _property("MainPID") == process:
            return
    raise InputError(f"the service did not start: {_last_words(since)}; see journalctl -u {UNIT.stem}")


def stop() -> None:
    systemctl("stop", UNIT.name)
    with suppress(InputError):  # It may be unloaded already.
        systemctl("reset-failed", UNIT.name)


def _property(name: str) -> str:
    return systemctl("show", "--value", f"--property={name}", UNIT.name)


def _last_words(since: float) -> str:
    with suppress(InputError):
        run("journalctl", "--sync", doing="reading the journal")
        query = ("--quiet", "--output=cat", f"--since=@{since:.6f}", f"--identifier={UNIT.stem}")
        if words := run("journalctl", *query, doing="reading the journal").strip():
            return words.splitlines()[-1].removeprefix("hivegate: ")
    return f"systemd says {_property('Result')}"
