"""Asking systemd to start and stop the service."""

import time
from contextlib import suppress
from pathlib import Path

from hivegate.errors import InputError
from hivegate.service.layout import LEARNER_UNIT, UNIT
from hivegate.service.programs import run

_SETTLE_S = 3
"""A service that says that it is ready and then dies has not started."""


def systemctl(*arguments: str) -> str:
    return run("systemctl", *arguments, doing=f"systemctl {arguments[0]}").strip()


def is_wanted() -> bool:
    """Running, or trying to."""
    return _property("ActiveState") not in ("inactive", "failed")


def restart() -> None:
    """Returns once the sensor is running from the files as they are now. The learner follows it, unwaited for."""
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
    for verb, unit in (("stop", LEARNER_UNIT), ("reset-failed", LEARNER_UNIT), ("reset-failed", UNIT)):
        with suppress(InputError):  # It may be unloaded already.
            systemctl(verb, unit.name)


def learner_is_failing() -> bool:
    """One that is still starting is not: at its priority that can take long."""
    return _property("SubState", LEARNER_UNIT) in ("auto-restart", "failed")


def _property(name: str, unit: Path = UNIT) -> str:
    return systemctl("show", "--value", f"--property={name}", unit.name)


def _last_words(since: float) -> str:
    with suppress(InputError):
        run("journalctl", "--sync", doing="reading the journal")
        query = ("--quiet", "--output=cat", f"--since=@{since:.6f}", f"--identifier={UNIT.stem}")
        if words := run("journalctl", *query, doing="reading the journal").strip():
            return words.splitlines()[-1].removeprefix("hivegate: ")
    return f"systemd says {_property('Result')}"
