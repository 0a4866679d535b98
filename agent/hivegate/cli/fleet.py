"""The options of the commands that run a fleet and join one."""

from pathlib import Path
from typing import Annotated

import typer

from hivegate.cli.operating import Domain, Duration, Note, Offenders, Peer
from hivegate.cli.options import ConfigFile, Device, Json, KindName, State
from hivegate.cli.teaching import labelled_kind

app = typer.Typer()
fleet = typer.Typer(no_args_is_help=True, help="Coordinate gateways, so that what one learns, all know.")
app.add_typer(fleet, name="fleet")

FleetState = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The coordinator's state.  [default: the service's, else your own]")
]
Names = Annotated[list[str], typer.Argument(metavar="NAME...")]
OneGateway = Annotated[str | None, typer.Option(metavar="NAME", help="Only this gateway.")]
Everywhere = Annotated[bool, typer.Option("--all", help="Every gateway.")]
Undo = Annotated[
    int | None, typer.Option("--undo", "--remove", min=1, max=10**18, metavar="ORDER", help="Take an order back.")
]


@app.command()
def join(file: Path, state: State = None, config: ConfigFile = None) -> None:
    """Join a fleet with an enrolment file. It needs no connection."""
    from hivegate.commands.join import join

    join(file, state=state, config=config)


@app.command()
def leave(state: State = None, config: ConfigFile = None) -> None:
    """Leave the fleet, and forget this gateway's key."""
    from hivegate.commands.join import leave

    leave(state=state, config=config)


@fleet.command()
def init(
    broker: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Where the fleet meets.  [default: an embedded broker on loopback]"),
    ] = None,
    ca_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The authority of an mqtts:// broker that has a certificate.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A bundle to start from.  [default: the shipped ones]")
    ] = None,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """Make a fleet and its keys."""
    from hivegate.commands.fleet_setup import init

    init(state=state, config=config, broker=broker, ca_file=ca_file, model=model)


@fleet.command()
def broker(
    url: str,
    ca_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The authority of its certificate.")] = None,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """Change the fleet's broker, or the coordinator's login there."""
    from hivegate.commands.fleet_setup import change_broker

    change_broker(url, ca_file=ca_file, state=state, config=config)


@fleet.command()
def enroll(
    names: Names,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE|DIR", help="The file, or a folder for a NAME.enrol each.")
    ],
    again: Annotated[bool, typer.Option("--again", help="Revoke any gateway of that name first.")] = False,
    broker: Annotated[
        str | None, typer.Option(metavar="URL", help="How these gateways reach the fleet's broker, if otherwise.")
    ] = None,
    json: Json = False,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """Write a single-use enrolment file for each gateway."""
    from hivegate.commands.fleet_setup import enroll

    enroll(names, folder_or_file=output, again=again, broker=broker, state=state, config=config, as_json=json)


@fleet.command()
def revoke(names: Names, state: FleetState = None, config: ConfigFile = None) -> None:
    """Shut gateways out at once, and change the model key."""
    from hivegate.commands.fleet_setup import revoke

    revoke(names, state=state, config=config)


@fleet.command()
def serve(
    rounds: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Run so many rounds one after the other, then end.")
    ] = None,
    rule: Annotated[str | None, typer.Option(metavar="NAME", help="How updates are merged.  [default: gain]")] = None,
    deadline: Annotated[
        int | None, typer.Option(min=1, max=86_400, metavar="SECONDS", help="Of each phase of a round.  [default: 300]")
    ] = None,
    quorum: Annotated[
        float | None, typer.Option(min=0.001, max=1, metavar="SHARE", help="That must answer.  [default: 0.5]")
    ] = None,
    json: Json = False,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """Run the coordinator, and print each round's result."""
    from hivegate.commands.fleet_serve import serve

    serve(state=state, config=config, as_json=json, rounds=rounds, rule=rule, deadline_seconds=deadline, quorum=quorum)


@fleet.command()
def status(
    last: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="How many rounds and exclusions.")] = 10,
    json: Json = False,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """Show each gateway, the last rounds, and who was excluded."""
    from hivegate.commands.fleet_status import status

    status(state=state, config=config, as_json=json, last=last)


@fleet.command()
def alerts(
    gateway: OneGateway = None,
    kind: KindName = None,
    since: Annotated[str | None, typer.Option(metavar="WHEN", help="Such as 2h, or a UTC time.")] = None,
    last: Annotated[int | None, typer.Option(min=1, max=10**18, metavar="N", help="Only the last so many.")] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on printing new ones.")] = False,
    json: Json = False,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """List every site's alerts. With --json they are EVE records."""
    from hivegate.commands.fleet_status import alerts

    alerts(state=state, config=config, as_json=json, gateway=gateway, kind=kind, since=since, last=last, follow=follow)


@fleet.command()
def label(
    words: Annotated[list[str] | None, typer.Argument(metavar="ALERT_ID KIND", help="As for `hivegate label`.")] = None,
    gateway: OneGateway = None,
    everywhere: Annotated[
        bool, typer.Option("--all", help="Every gateway; for an alert, all that are like it.")
    ] = False,
    device: Annotated[
        str | None, typer.Option("--device", "--host", metavar="DEVICE", help="This device's traffic.")
    ] = None,
    peer: Annotated[str | None, typer.Option(metavar="ADDRESS", help="The traffic with this address.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="The start of the stretch: 2h, or a UTC time.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="The end of that stretch.  [default: now]")] = None,
    rule: Annotated[bool, typer.Option(help="For a benign alert, also silence it at once with an allow rule.")] = True,
    undo: Undo = None,
    json: Json = False,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """Order gateways to label an alert, or traffic that they have kept."""
    alert, kind = labelled_kind(words)
    by_alert = len(alert) == 1 and not (device or peer or since or until)
    by_traffic = not alert and (device or peer) and bool(gateway) != everywhere
    if bool(undo) == bool(kind) or (kind and not (by_alert or by_traffic)):
        raise typer.BadParameter("give ALERT_ID KIND; or --gateway NAME or --all, --device or --peer, and KIND")
    from hivegate.commands.fleet_orders import Ordering

    ordering = Ordering(state, config, json)
    if undo:
        ordering.undo(undo)
    elif alert:
        ordering.alert(alert[0], kind, gateway, everywhere=everywhere, with_rule=rule)
    else:
        ordering.traffic(kind, gateway, device, peer, since, until)


@fleet.command()
def allow(
    gateway: Annotated[str | None, typer.Option(metavar="NAME", help="Only this gateway.  [default: all]")] = None,
    everywhere: Everywhere = False,
    device: Device = None,
    network: Offenders = None,
    peer: Peer = None,
    domain: Domain = None,
    kind: KindName = None,
    duration: Duration = None,
    note: Note = None,
    undo: Undo = None,
    json: Json = False,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """Order gateways to silence what matches every option given."""
    if (
        any(part is not None for part in (device, network, peer, domain, kind)) == bool(undo)
        or (everywhere and gateway)
        or gateway == ""
    ):
        raise typer.BadParameter("give --device, --network, --peer, --domain or --kind, for --all or one --gateway")
    from hivegate.commands.fleet_orders import Ordering

    ordering = Ordering(state, config, json)
    if undo:
        ordering.undo(undo)
    else:
        ordering.allow(
            gateway, device, network=network, peer=peer, domain=domain, kind=kind, duration=duration, note=note
        )


@fleet.command()
def orders(undo: Undo = None, json: Json = False, state: FleetState = None, config: ConfigFile = None) -> None:
    """List the orders and how far each has got, or undo one."""
    from hivegate.commands.fleet_orders import Ordering

    ordering = Ordering(state, config, json)
    ordering.undo(undo) if undo else ordering.show()


@fleet.command()
def rollback(
    model: Annotated[
        str | None, typer.Argument(help="The serial to undo, or flow or names.  [default: the last change]")
    ] = None,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """Undo a model on every gateway, and hold back the lesson that made it."""
    from hivegate.commands.fleet_setup import roll_back

    roll_back(model and model.strip().lower(), state=state, config=config)


@fleet.command("import")
def import_(
    folder: Annotated[Path | None, typer.Argument(help="A bundle.  [default: the shipped ones]")] = None,
    state: FleetState = None,
    config: ConfigFile = None,
) -> None:
    """Start the fleet's model afresh. Gateways then teach it their lessons again."""
    from hivegate.commands.fleet_setup import import_models

    import_models(folder, state=state, config=config)


@fleet.command()
def backup(file: Path, state: FleetState = None, config: ConfigFile = None) -> None:
    """Save the keys, models and records in one file. The coordinator may be running."""
    from hivegate.commands.fleet_setup import backup

    backup(file, state=state, config=config)


@fleet.command()
def restore(file: Path, state: FleetState = None, config: ConfigFile = None) -> None:
    """Become the coordinator that a backup was made of."""
    from hivegate.commands.fleet_setup import restore

    restore(file, state=state, config=config)
