"""Compiling the packet path. The compiler's memory is never given back, so it runs in processes of its own."""

import logging
import subprocess
import sys
from collections.abc import Callable
from functools import cache
from io import BytesIO

import numpy as np
from numba.core import event

from hivegate.capture import live, pcap, pcapng
from hivegate.capture.frames import FRAME, Chunk
from hivegate.capture.window import Window
from hivegate.decode.decoder import Decoder
from hivegate.incidents.evidence import KIND_NAMES, Evidence
from hivegate.meter import steps
from hivegate.meter.features import FEATURES
from hivegate.meter.meter import Meter
from hivegate.meter.rows import ROW

_log = logging.getLogger(__name__)


def _run_meter() -> None:
    list(Meter().read([]))


def _run_others() -> None:
    data, frames = np.zeros(64, np.uint8), np.zeros(0, FRAME)
    list(pcap.read(Window(BytesIO(next(iter(pcap.MAGICS)) + bytes(20)))))
    list(pcapng.read(Window(BytesIO())))
    live.split_block(data, frames)
    list(Decoder().decode(Chunk(data, frames)))
    thresholds = {name + suffix: 1.0 for name in KIND_NAMES for suffix in ("", "_weight")}
    Evidence(KIND_NAMES, thresholds, 0).weigh(
        np.zeros(0, ROW), np.zeros(0, FEATURES), np.zeros((0, 0), np.float32), 0, 0
    )


_PARTS: dict[str, Callable[[], None]] = {"meter": _run_meter, "others": _run_others}


class _NotCachedError(Exception):
    pass


class _RefuseToCompile(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        raise _NotCachedError

    def on_end(self, _: object) -> None:
        pass


@cache
def warm_up() -> None:
    """Make sure that the compiled code is in Numba's cache, and say so if that takes a while."""
    if hasattr(steps.run, "uncached"):
        _log.warning("Compiling the packet path. Set NUMBA_CACHE_DIR to a writable folder to do that only once")
        return
    try:
        with event.install_listener("numba:compile", _RefuseToCompile()):
            _run_meter()
    except _NotCachedError:
        _log.warning("Compiling the packet path for this machine. This happens once and takes about 20 seconds")
        children = [
            subprocess.Popen([sys.executable, "-Pm", __name__, part], stdin=subprocess.DEVNULL) for part in _PARTS
        ]
        for child in children:
            child.wait()  # Whatever a child did not compile is compiled here on first use.


if __name__ == "__main__":
    _PARTS[sys.argv[1]]()
