"""Between a sensor and its state: alerts and devices go in, names and allow rules come out."""

import time
from collections.abc import Iterable

from hivegate.config import Config
from hivegate.incidents.alerts import Alert
from hivegate.meter.census import census
from hivegate.sensor import Sensor
from hivegate.state import alerts, devices, retention, rules
from hivegate.state.database import Database


class Recorder:
    """Its methods raise sqlite3.Error when the database cannot be written, and have then changed nothing."""

    def __init__(self, database: Database, sensor: Sensor, config: Config | None) -> None:
        """Without a configuration, devices keep the names that they were given before."""
        self.database, self._sensor, self._config = database, sensor, config
        self._started_s = time.monotonic() - retention.running_s(database)
        self._saved_us = 0
        self.lost = 0
        """Undelivered alerts that had to make room."""
        sensor.site.remembered_names = devices.names(database, given=False)
        sensor.site.given_names = config.devices if config else devices.names(database, given=True)
        self.load_rules()

    def configure(self, config: Config) -> None:
        self._config, self._sensor.site.given_names = config, config.devices

    def load_rules(self) -> None:
        self._sensor.site.rules = rules.in_force(self.database, time.time())

    def save_events(self, events: Iterable[tuple[Alert, bool]], delivered: Iterable[int] = ()) -> None:
        """Each event comes with whether it goes into the outbox."""
        with self.database.writing():
            alerts.mark_delivered(self.database, delivered)
            for event, undelivered in events:
                alerts.add(self.database, event, time.monotonic() - self._started_s, undelivered=undelivered)
            lost = retention.make_room(self.database, self._config.retention.max_mb * 10**6) if self._config else 0
        self.lost += lost

    def save_devices(self, precision_s: float, **facts: str) -> None:
        """Save the devices that were seen since the last time, and forget what is too old."""
        running_s = time.monotonic() - self._started_s
        now_us, seen = census(self._sensor.intake.meter, self._saved_us - int(precision_s * 1e6))
        with self.database.writing():
            devices.save(
                self.database, (devices.Device(*device) for device in seen), running_s, precision_s=precision_s
            )
            for name, value in (facts | {"running_s": f"{running_s:.0f}"}).items():
                self.database.set_fact(name, value)
            if self._config:
                devices.give_names(self.database, self._config.devices)
                limits = self._config.retention
                retention.expire(self.database, running_s - limits.days * 86_400, limits.max_mb * 10**6)
        self._saved_us = now_us
