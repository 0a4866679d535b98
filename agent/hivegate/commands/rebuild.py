"""`hivegate rebuild`."""

import logging
from pathlib import Path

from hivegate.recipes.flow import build_flow

_RECIPES = {"flow": build_flow}
_log = logging.getLogger(__name__)


def rebuild(network: str, data: Path, output: Path) -> None:
    bundle = _RECIPES[network](data, output)
    _log.info("Wrote %s to %s", bundle.id, output)
