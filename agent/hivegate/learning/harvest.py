"""Labels from every source that needs no operator."""

import logging
from collections.abc import Callable

from hivegate.config import Config
from hivegate.errors import InputError
from hivegate.learning import indicators, quiet, suricata
from hivegate.state import labels
from hivegate.state.database import Database
from hivegate_models.bundle import Bundle, shipped
from hivegate_models.known_domains import KnownDomains

_log = logging.getLogger(__name__)


def follow_suricata(database: Database, config: Config) -> list[str]:
    path = config.learning.suricata_eve
    return _notes(lambda: suricata.harvest(database, path)) if path else []


def harvest(database: Database, config: Config) -> None:
    """A source that cannot be read is reported, and the others go on."""
    settings = config.learning
    notes = follow_suricata(database, config)
    if settings.indicators:
        known = KnownDomains(Bundle.load(shipped("names")))
        notes += _notes(lambda: indicators.harvest(database, settings.indicators, known))
    notes += quiet.harvest(database, settings.quiet_days * 86_400)
    with database.writing():
        labels.trim(database, config.retention.max_mb * 10**6)
    for note in notes:
        _log.warning("%s", note)


def _notes(source: Callable[[], list[str]]) -> list[str]:
    try:
        return source()
    except InputError as error:
        return [str(error)]
