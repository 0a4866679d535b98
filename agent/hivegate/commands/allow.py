"""`hivegate allow`."""

import ipaddress
import json
import logging
import time
from pathlib import Path

from hivegate.commands.context import state_folder
from hivegate.errors import InputError
from hivegate.name_lists import normalise
from hivegate.outlets.columns import print_columns
from hivegate.rules import Rule
from hivegate.state import devices, rules
from hivegate.state.database import Database, opened
from hivegate.state.status import ask
from hivegate.text import seconds_in, timestamp

_log = logging.getLogger(__name__)


def allow(
    *,
    state: Path | None,
    config: Path | None,
    as_json: bool,
    device: str | None,
    network: str | None,
    peer: str | None,
    domain: str | None,
    kind: str | None,
    duration: str | None,
    note: str | None,
    remove: int | None,
) -> None:
    parts = (device, network, peer, domain, kind)
    adding = any(part is not None for part in parts)
    if any(part is not None and not part.strip() for part in parts):
        raise InputError("an empty value would allow more than was meant; leave the option out, or give it a value")
    if (adding and remove is not None) or (not adding and (duration or note)):
        raise InputError("give --device, --network, --peer, --domain or --kind to add a rule, or --remove alone")
    if note and not (note.isprintable() and len(note) <= 200):
        raise InputError("the note cannot be stored; write one line of up to 200 characters")
    now_s = time.time()
    rule = Rule(
        network=_network(network),
        peer=_network(peer),
        domain=_domain(domain),
        kind=kind,
        expires_s=now_s + seconds_in(duration) if duration else None,
        note=note,
    )
    with opened(state_folder(state, config), create=adding and state is not None) as database:
        if remove is not None:
            rules.remove(database, remove)
            ask(database, "report")
            _log.info("Removed rule %d", remove)
        elif adding:
            rule = rules.add(database, _for_device(database, rule, device) if device else rule, now_s)
            ask(database, "report")  # Once it has answered, the daemon has the rule.
            _show(database, [rule], as_json)
            _log.info("To undo it: hivegate allow --remove %d", rule.number)
        else:
            _show(database, rules.in_force(database, now_s), as_json)


def _for_device(database: Database, rule: Rule, device: str) -> Rule:
    """By MAC, so that the rule follows the device to its next address."""
    ask(database, "report")
    mac, address = devices.identify(database, device)
    if not mac and rule.network:
        raise InputError(f"no device is known at {address}; give only one of --device and --network")
    return rule._replace(mac=mac) if mac else rule._replace(network=_network(address))


def _network(text: str | None) -> str | None:
    try:
        return text and str(ipaddress.ip_network(text.strip(), strict=False))
    except ValueError:
        raise InputError(f"{text!r} is not an address or network; write it as 192.168.1.7 or 192.168.1.0/24") from None


def _domain(text: str | None) -> str | None:
    if text and not normalise(text):
        raise InputError(f"{text!r} is not a domain; write it as example.com, which covers the names under it")
    return text and normalise(text)


def _show(database: Database, found: list[Rule], as_json: bool) -> None:
    records = [
        {name: value for name, value in rule._asdict().items() if name != "expires_s"}
        | {"expires": rule.expires_s and timestamp(rule.expires_s * 1e6)}
        for rule in found
    ]
    if as_json:
        print("".join(f"{json.dumps(record)}\n" for record in records), end="")
    elif not found:
        _log.info("There are no rules")
    else:
        names = devices.names(database, given=False) | devices.names(database, given=True)
        rows = [
            [
                str(rule.number),
                f"{rule.mac} ({names[rule.mac]})" if rule.mac in names else rule.mac or "any",
                *(part or "any" for part in (rule.network, rule.peer, rule.domain, rule.kind)),
                str(record["expires"] or "never")[:16].replace("T", " "),
                rule.note or "",
            ]
            for rule, record in zip(found, records, strict=True)
        ]
        print_columns(("Rule", "Device", "Network", "Peer", "Domain", "Kind", "Expires (UTC)", "Note"), rows)
