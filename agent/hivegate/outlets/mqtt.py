"""Alerts and status over MQTT, under hivegate/GATEWAY/."""

import json
import logging
import os
import threading
from collections.abc import Mapping
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from paho.mqtt import client as paho
from paho.mqtt.enums import CallbackAPIVersion

from hivegate.errors import InputError
from hivegate.incidents.alerts import Alert, is_alert

MAX_QUEUED = 10_000
"""Messages held in memory while the broker is away. Further ones are counted and dropped."""
PATIENCE_S = 5.0
_PORTS = {"mqtt": 1883, "tcp": 1883, "mqtts": 8883, "ssl": 8883}
_log = logging.getLogger(__name__)


class Broker(NamedTuple):
    host: str
    port: int
    tls: bool
    user: str | None
    password: str | None

    @classmethod
    def parse(cls, url: str) -> "Broker":
        """Errors do not repeat the URL, since it may hold a password."""
        try:
            parts = urlsplit(url.strip() if "://" in url else f"mqtt://{url.strip()}")
            if (
                parts.scheme in _PORTS
                and parts.hostname
                and parts.path in ("", "/")
                and not parts.query + parts.fragment
            ):
                parts.hostname.encode("idna")
                user, password = (text and unquote(text) for text in (parts.username, parts.password))
                return cls(
                    parts.hostname, parts.port or _PORTS[parts.scheme], _PORTS[parts.scheme] == 8883, user, password
                )
        except ValueError:
            pass
        raise InputError(
            "the broker's URL is not understood; write mqtt://[USER:PASSWORD@]HOST[:PORT], or mqtts:// for TLS, "
            "and percent-encode any / ? # in the password"
        )

    def __repr__(self) -> str:
        return f"{self.host}:{self.port}"


class MqttOutlet:
    """Publishes at QoS 1 from a thread of its own, so `send` never waits.

    A live outlet keeps trying while the broker is away, and tells of its own availability. Any other needs the
    broker at once.
    """

    def __init__(self, broker: Broker, gateway: str, *, live: bool) -> None:
        self._broker, self._live, self._prefix = broker, live, f"hivegate/{gateway}"
        self._changed = threading.Condition()
        self._sent = self._confirmed = 0
        self._trouble: str | None = "no answer"
        self._tried = False
        self.dropped = 0
        client = self._client = paho.Client(CallbackAPIVersion.VERSION2, f"hivegate-{gateway}-{os.urandom(4).hex()}")
        client.max_queued_messages_set(MAX_QUEUED)
        client.reconnect_delay_set(1, 30)
        if broker.user:
            client.username_pw_set(broker.user, broker.password)
        if broker.tls:
            client.tls_set()
        if live:
            client.will_set(f"{self._prefix}/availability", "offline", qos=1, retain=True)
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        client.on_connect_fail = lambda *_: self._note("cannot connect")
        client.on_disconnect = lambda _client, _data, _flags, reason, _properties: (
            self._note(self._trouble or "connection lost") if reason.is_failure else None
        )
        self._start()

    def _start(self) -> None:
        host, port = self._broker.host, self._broker.port
        if self._live:
            self._client.connect_async(host, port)
            self._client.loop_start()
            return
        try:
            self._client.connect(host, port)
        except OSError as error:
            raise self._refusal(error.strerror or str(error)) from None
        self._client.loop_start()
        with self._changed:
            self._changed.wait_for(lambda: self._tried, PATIENCE_S)
        if trouble := self._trouble:
            self._client.disconnect()
            raise self._refusal(trouble)

    def send(self, event: Alert) -> None:
        self._publish(f"{'alerts' if is_alert(event) else 'closed'}/{event['hivegate']['kind']}", json.dumps(event))

    def send_status(self, status: Mapping[str, object]) -> None:
        if self._client.is_connected():  # An old status is of no use later.
            self._publish("status", json.dumps(status), retain=True)

    def close(self) -> None:
        """Wait while the broker confirms what was sent. Raises InputError if anything was not delivered."""
        if self._live and self._client.is_connected():
            self._publish("availability", "offline", retain=True)
        with self._changed:
            while self._confirmed < self._sent and not self._trouble and self._changed.wait(PATIENCE_S):
                pass
            lost = self._sent - self._confirmed + self.dropped
        self._client.disconnect()
        if lost:
            raise self._refusal(f"{lost:,} messages were not delivered")

    def _refusal(self, cause: str) -> InputError:
        return InputError(f"broker {self._broker}: {cause}; check that it runs, and the address and login in its URL")

    def _publish(self, topic: str, payload: str, *, retain: bool = False) -> None:
        # Without a connection paho reports an error but keeps the message, so only a full queue loses it.
        full = self._client.publish(f"{self._prefix}/{topic}", payload, 1, retain).rc == paho.MQTT_ERR_QUEUE_SIZE
        with self._changed:
            self.dropped += full
            self._sent += not full

    def _note(self, trouble: str | None) -> None:
        with self._changed:
            if self._live and (trouble != self._trouble or not self._tried):
                if trouble:
                    _log.warning("Broker %s: %s. Alerts are held while it is tried again", self._broker, trouble)
                else:
                    _log.info("Connected to broker %s", self._broker)
            self._trouble, self._tried = trouble, True
            self._changed.notify_all()

    def _on_connect(self, _client: Any, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        self._note(str(reason).lower() if reason.is_failure else None)
        if self._live and not reason.is_failure:
            self._publish("availability", "online", retain=True)

    def _on_publish(self, *_: Any) -> None:
        with self._changed:
            self._confirmed += 1
            self._changed.notify_all()
