"""The functions of the public API that read captures."""

from collections.abc import Iterable, Iterator

import numpy as np

from hivegate.capture.files import Capture, CaptureFiles
from hivegate.compiled import Records
from hivegate.errors import InputError
from hivegate.incidents.alerts import Alert, is_alert
from hivegate.models import ModelFolder
from hivegate.sensor import Sensor
from hivegate.views import VIEWS


def replay(
    captures: Capture | Iterable[Capture],
    *,
    model: ModelFolder = None,
    runtime: str = "onnx",
    gateway: str | None = None,
) -> Iterator[Alert]:
    """The alerts of one or more captures, as `hivegate replay --json` prints them.

    Raises InputError for a capture that cannot be read, after yielding the alerts of all that could.
    """
    files = CaptureFiles(captures)
    yield from filter(is_alert, Sensor(model=model, runtime=runtime, gateway=gateway).watch(files))
    files.raise_fault()


def flows(captures: Capture | Iterable[Capture], *, view: str = "netflow") -> Records:
    """The table that `hivegate flows` writes, as a NumPy structured array; `pandas.DataFrame` takes it as it is."""
    if view not in VIEWS:
        raise InputError(f"there is no view {view!r}; choose from {', '.join(VIEWS)}")
    files = CaptureFiles(captures)
    table = np.concatenate([VIEWS[view].table(reading) for reading in VIEWS[view].intake().read(files)])
    files.raise_fault()
    return table
