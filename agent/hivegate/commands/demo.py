"""`hivegate demo`."""

import logging
from io import BytesIO
from pathlib import Path

from hivegate.commands.replay import replay
from hivegate.errors import InputError
from hivegate_trainer.traffic import home

_log = logging.getLogger(__name__)


def demo(*, as_json: bool, save: Path | None) -> None:
    _log.info("Ten generated minutes of a home: browsing, a speed test, a backup, a torrent, and some attacks.\n")
    capture = home().pcap()
    if save:
        try:
            with save.open("xb") as file:
                file.write(capture)
        except OSError as error:
            raise InputError(f"{save} cannot be written: {error.strerror}; choose another name") from None
    replay([BytesIO(capture)], as_json=as_json, gateway="demo")
    if not (as_json or save):
        from hivegate.commands.fleet_demo import fleet_demo

        fleet_demo()
    _log.info("\nNext: `hivegate replay CAPTURE` for a capture of your own, or `sudo hivegate run -i INTERFACE`.")
