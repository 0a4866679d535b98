"""`hivegate allow`."""

import json
import logging
import time
from pathlib import Path

from hivegate.allowing import for_device, typed_rule
from hivegate.commands.context import state_folder
from hivegate.errors import InputError
from hivegate.outlets.columns import print_columns
from hivegate.rules import Rule
from hivegate.state import devices, rules
from hivegate.state.database import Database, opened
from hivegate.state.status import ask
from hivegate.text import timestamp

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
    adding = any(part is not None for part in (device, network, peer, domain, kind))
    rule = typed_rule(device=device, network=network, peer=peer, domain=domain, kind=kind, duration=duration, note=note)
    if (adding and remove is not None) or (not adding and (duration or note)):
        raise InputError("give --device, --network, --peer, --domain or --kind to add a rule, or --remove alone")
    now_s = time.time()
    with opened(state_folder(state, config), create=adding and state is not None) as database:
        if remove is not None:
            rules.remove(database, remove)
            ask(database, "report")
            _log.info("Removed rule %d", remove)
        elif adding:
            if device:
                ask(database, "report")
            rule = rules.add(database, for_device(database, rule, device) if device else rule, now_s)
            ask(database, "report")  # Once it has answered, the daemon has the rule.
            _show(database, [rule], as_json)
            _log.info("To undo it: hivegate allow --remove %d", rule.number)
        else:
            _show(database, rules.in_force(database, now_s), as_json)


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
