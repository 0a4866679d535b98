"""`hivegate label`."""

import ipaddress
import json
import logging
import time
from pathlib import Path
from typing import TYPE_CHECKING

from hivegate.commands.context import config_for, settings, state_folder
from hivegate.errors import InputError
from hivegate.learning import selection
from hivegate.learning.samples import Samples, address_of
from hivegate.learning.selection import Scope
from hivegate.outlets.columns import print_columns
from hivegate.rules import Rule
from hivegate.state import alerts, devices, labels, recent, retention, rules
from hivegate.state.database import Database, opened
from hivegate.state.status import ask
from hivegate.text import moment_s, plural, timestamp
from hivegate_models.bundle import Bundle, shipped
from hivegate_models.known_domains import KnownDomains

if TYPE_CHECKING:
    from hivegate.incidents.alerts import Alert

_BROAD_RULE_S = 7 * 86_400
_log = logging.getLogger(__name__)


class Labelling:
    """One use of the command on one state."""

    def __init__(self, state: Path | None, config: Path | None, as_json: bool) -> None:
        self._max_bytes = settings(config_for(state, config)).retention.max_mb * 10**6
        self._state, self._config, self._as_json = state, config, as_json

    def _folder(self) -> Path:
        return state_folder(self._state, self._config)

    def show(self) -> None:
        with opened(self._folder()) as database:
            self._print(labels.listed(database))

    def undo(self, number: int) -> None:
        with opened(self._folder()) as database:
            labels.undo(database, number)
            ask(database, "report")
        _log.info("Removed label %d. The next `hivegate learn` forgets it", number)

    def alert(self, name: str, kind: str, *, with_rule: bool) -> None:
        with opened(self._folder()) as database:
            ask(database, "report")
            alert = alerts.latest_of(database, name)
            details, found = alert["hivegate"], alert["hivegate"]["kind"]
            kind = {"anomaly": "c2"}.get(found, found) if kind == "attack" else kind
            if found == "test" or (kind != "benign" and selection.network_of(kind) != selection.network_of(found)):
                raise InputError(
                    f"a {found} alert cannot teach {kind}; label the device's traffic with --device instead"
                )
            subject = f"alert {details['incident']}"
            if earlier := next((label for label in labels.listed(database) if label.subject == subject), None):
                raise InputError(
                    f"label {earlier.number} already calls it {earlier.kind}; to change that, first --undo it"
                )
            samples = recent.of_incident(database, alert)
            rule = _rule_for(alert) if kind == "benign" and with_rule else None
            if samples is None and not rule:
                raise InputError("no traffic of that alert is kept any more; label a capture of it with --capture")
            device = details["device"]["mac"] if details["origin"] == "inside" else None
            self._add(database, [samples], "operator", kind, subject, device or alert["src_ip"], rule)

    def stretch(self, kind: str, device: str, peer: str | None, since: str | None, until: str | None) -> None:
        if not since:
            raise InputError("a stretch of time needs its start; give --since, such as 2h or 2026-03-01T08:00")
        with opened(self._folder()) as database:
            ask(database, "report")
            mac, address = devices.identify(database, device)
            scope = Scope(
                address,
                None if address else mac,
                _address(peer),
                moment_s(since),
                moment_s(until) if until else float("inf"),
            )
            found = {
                network: samples
                for network in ("flow", "names")
                if (samples := recent.within(database, network, scope))
            }
            chosen = _choose(
                found, kind, scope, "is kept for that device, peer and time; see `hivegate devices`, or use --capture"
            )
            self._add(
                database,
                chosen,
                "operator",
                kind,
                f"{address or mac} with {scope.peer or 'any peer'}",
                mac or address,
                None,
            )

    def capture(self, kind: str, path: Path, host: str | None, peer: str | None) -> None:
        from hivegate.learning.captures import Captured

        scope = Scope(_address(host), None, _address(peer))
        captured = Captured(path, scope)  # Before root is given up: the file may be root's.
        chosen = _choose(
            captured.samples, kind, scope, f"is in {path} for those addresses; check them with `hivegate flows`"
        )
        if kind in ("c2", "exfiltration"):
            chosen = [captured.joined_late(samples) for samples in chosen]
        with opened(self._folder(), create=self._state is not None) as database:
            self._add(database, chosen, "capture", kind, ascii(path.name), scope.host or ascii(path.name), None)

    def _add(
        self,
        database: Database,
        parts: list[Samples] | list[Samples | None],
        source: str,
        kind: str,
        subject: str,
        device: str | None,
        rule: Rule | None,
    ) -> None:
        with database.writing():
            number = rules.add(database, rule, time.time()).number if rule else None
            usable_s = retention.running_s(database)
            made = [
                labels.add(database, part, source, kind, subject, device=device, rule=number, usable_s=usable_s)
                for part in parts
            ]
            labels.trim(database, self._max_bytes)
        self._print([label for label in labels.listed(database) if label.number in made])
        if rule:
            ask(database, "report")
            _log.info("Rule %d silences it from now on", number)
        _log.info(
            "A running gateway learns it by itself; otherwise run `hivegate learn`. To undo: hivegate label --undo %d",
            made[0],
        )

    def _print(self, found: list[labels.Label]) -> None:
        if self._as_json:
            for label in found:
                fields = {name: value for name, value in label._asdict().items() if not name.endswith("_s")}
                print(json.dumps(fields | {"made": timestamp(label.made_s * 1e6)}))
        elif found:
            rows = [
                [str(each.number), each.kind, each.source, f"{each.confidence:g}",
                 timestamp(each.made_s * 1e6)[:16].replace("T", " "),
                 plural(each.rows, "row" if each.network == "flow" else "name"), each.device or "", each.subject]
                for each in found
            ]  # fmt: skip
            print_columns(("Label", "Class", "Source", "Confidence", "Made (UTC)", "Holds", "Device", "About"), rows)
        else:
            _log.info("There are no labels")


def _address(text: str | None) -> str | None:
    try:
        return None if text is None else str(ipaddress.ip_address(text.strip()))
    except ValueError:
        raise InputError(f"{text!r} is not an IP address; write it as 192.168.1.7") from None


def _choose(found: dict[str, Samples], kind: str, scope: Scope, otherwise: str) -> list[Samples]:
    if kind == "attack":
        raise InputError("only an alert has a kind of its own; name the kind, such as c2 or scan")
    chosen = [
        samples for network, samples in found.items() if kind == "benign" or network == selection.network_of(kind)
    ]
    if kind != "benign" and chosen and (not scope.peer or kind in selection.NAME_KINDS):
        chosen = [selection.suspicious(chosen[0], kind, KnownDomains(Bundle.load(shipped("names"))))]
        if chosen[0].size and kind not in ("scan", *selection.NAME_KINDS):
            src, dst = (address_of(key) for key in chosen[0].about[["src", "dst"]][0].item())
            _log.info(
                "Took only the traffic between %s and %s. If that is not the attack, undo it and give --peer", src, dst
            )
    if not any(samples.size for samples in chosen):
        raise InputError(f"nothing that could be {kind} {otherwise}")
    return chosen


def _rule_for(alert: "Alert") -> Rule:
    """As narrow as the incident. One that covers a device's every look-up or peer lapses after a week."""
    details, scope = alert["hivegate"], selection.scope_of(alert)
    mac = details["device"]["mac"] if scope.host and details["origin"] == "inside" else None
    zone = str(details["evidence"].get("zone", ""))
    domain = zone if "." in zone and "\\" not in zone else None
    return Rule(
        mac=mac,
        network=None if mac else scope.host,
        peer=scope.peer,
        domain=domain,
        kind=details["kind"],
        expires_s=None if domain or (scope.host and scope.peer) else time.time() + _BROAD_RULE_S,
        note=f"alert {details['incident']} is fine",
    )
