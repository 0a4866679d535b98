"""`hivegate uninstall`. It also clears what an interrupted install or uninstall left."""

import logging

from hivegate.places import SERVICE_CACHE, SERVICE_CONFIG, SERVICE_STATE
from hivegate.service import layout, machine, unit
from hivegate.service.changes import remove
from hivegate.service.presence import Presence

_log = logging.getLogger(__name__)


def uninstall(*, purge: bool) -> None:
    """Without `purge`, the settings, state and logs stay, and so does the user who owns them."""
    with machine.administering("uninstall"):
        account = machine.service_account()
        presence = Presence.of_service()
        if layout.UNIT.exists():
            unit.systemctl("disable", layout.UNIT.name)
            unit.stop()
        if presence:
            presence.end()
        remove(*layout.UNITS, SERVICE_CACHE)
        if machine.command_is_ours():
            remove(layout.COMMAND)
        drop_ins = (path.with_suffix(".service.d") for path in layout.UNITS)
        kept = [SERVICE_CONFIG.parent, SERVICE_STATE, layout.LOGS, *drop_ins]
        if purge:
            remove(*kept)
            if account:
                machine.delete_account()
        unit.systemctl("daemon-reload")
        if layout.RELEASES.is_dir():  # Last, since this command may be running from there.
            remove(layout.HOME)
    _log.info("The service is not installed any more")
    if left := [str(path) for path in kept if path.exists()]:
        _log.info("Kept for the next install: %s", ", ".join(left))
