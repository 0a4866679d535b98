"""The options of the commands that show incidents on a page and block offenders."""

from typing import Annotated

import typer

from hivegate.cli.options import ConfigFile, Json, State

app = typer.Typer()

_Target = Annotated[str | None, typer.Argument(metavar="[ADDRESS|NAME|MAC]", help="An address, or a device.")]


@app.command()
def web(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="[default: 8377, or 8378 on a coordinator]")
    ] = None,
    login: Annotated[bool, typer.Option("--login", help="Only print the page's address and login.")] = False,
    new_login: Annotated[bool, typer.Option("--new-login", help="Replace the login, which logs everyone out.")] = False,
    state: State = None,
    config: ConfigFile = None,
) -> None:
    """Serve the page: incidents, devices and models, or a fleet."""
    from hivegate.commands.web import web

    web(port=port, serving=not (login or new_login), new_login=new_login, state=state, config=config)


@app.command()
def block(
    target: _Target = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="TIME", help="Such as 30m or 7d.  [default: blocking.duration]")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say whether it would be blocked.")] = False,
    serve: Annotated[bool, typer.Option("--serve", help="Be the blocker, as its systemd unit does.")] = False,
    json: Json = False,
    state: State = None,
    config: ConfigFile = None,
) -> None:
    """Cut a host off for a while. With no host, list the blocks."""
    from hivegate.commands import block as command

    if (target is None and (duration is not None or dry_run)) or (serve and target is not None):
        raise typer.BadParameter("--for and --dry-run need a host, and --serve takes none")
    if serve:
        command.serve(state=state, config=config)
    elif target is None:
        command.list_blocks(as_json=json, state=state, config=config)
    else:
        command.block(target, duration=duration, dry_run=dry_run, as_json=json, state=state, config=config)


@app.command()
def unblock(
    target: _Target = None,
    everything: Annotated[bool, typer.Option("--all", help="End every block.")] = False,
    json: Json = False,
    state: State = None,
    config: ConfigFile = None,
) -> None:
    """End a block."""
    from hivegate.commands.block import unblock

    if everything == (target is not None):
        raise typer.BadParameter("give either a host or --all")
    unblock(target, as_json=json, state=state, config=config)
