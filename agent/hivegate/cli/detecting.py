"""The options of the commands that read traffic or names."""

from pathlib import Path
from typing import Annotated

import typer

from hivegate.cli.options import (
    BrokerUrl,
    Captures,
    ConfigFile,
    Gateway,
    Interfaces,
    Json,
    Model,
    Network,
    Runtime,
    RuntimeName,
    View,
)

app = typer.Typer()


@app.command()
def replay(
    captures: Captures,
    json: Json = False,
    closings: Annotated[
        bool, typer.Option("--closings", help="With --json, also print each incident's totals.")
    ] = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Also write one self-contained page about the alerts.")
    ] = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use this gateway's state, and store alerts there.")
    ] = None,
    config: ConfigFile = None,
    broker: BrokerUrl = None,
    model: Model = None,
    runtime: RuntimeName = None,
    gateway: Gateway = None,
) -> None:
    """Find attacks in captures, read as one stream."""
    from hivegate.commands.replay import replay

    replay(
        captures,
        as_json=json,
        closings=closings,
        report=report,
        config=config,
        state=state,
        broker=broker,
        model=model,
        runtime=runtime,
        gateway=gateway,
    )


@app.command()
def run(
    interface: Interfaces = None,
    capture: Annotated[bool, typer.Option(help="Run the sensor.")] = True,
    learn: Annotated[bool, typer.Option(help="Run the learner, as a process of its own.")] = True,
    json: Json = False,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where to keep state.  [default: ~/.local/state/hivegate]")
    ] = None,
    config: ConfigFile = None,
    broker: BrokerUrl = None,
    model: Model = None,
    runtime: RuntimeName = None,
    gateway: Gateway = None,
) -> None:
    """Watch live traffic until stopped. SIGHUP reloads the configuration."""
    if not (capture or learn):
        raise typer.BadParameter("--no-capture with --no-learn leaves nothing to do")
    if not capture:
        from hivegate.commands.learn import run_learner

        return run_learner(state=state, config=config)
    from hivegate.commands.run import run

    return run(
        interface or [],
        learning=learn,
        config=config,
        state=state,
        as_json=json,
        broker=broker,
        model=model,
        runtime=runtime,
        gateway=gateway,
    )


@app.command()
def flows(
    captures: Captures,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .csv, .csv.gz or .parquet; - is standard output.")
    ] = Path("-"),
    label: Annotated[str | None, typer.Option(metavar="CLASS", help="Add the columns Label and Attack.")] = None,
    view: Annotated[
        View, typer.Option(help="A row a flow, the rows that the model sees, or one-second windows of an RPL network.")
    ] = View.netflow,
    applications: Annotated[
        bool, typer.Option("--applications", help="Fill L7_PROTO through nfstream, which is slow.")
    ] = False,
) -> None:
    """Export the flows of captures as a table."""
    if applications and view != View.netflow:
        raise typer.BadParameter("--applications fills a column of the netflow view alone")
    from hivegate.commands.flows import flows

    flows(captures, output, label=label, view=view, applications=applications)


@app.command()
def names(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Names, URLs, CSV or a hosts file; - is standard input.")
    ],
    json: Json = False,
    model: Model = None,
    runtime: RuntimeName = None,
) -> None:
    """Score domain names: benign, dga or dns_tunnel."""
    from hivegate.commands.names import names

    names(file, as_json=json, model=model, runtime=runtime or Runtime.onnx)


@app.command()
def demo(
    json: Json = False,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Also keep the traffic as a pcap file.")] = None,
) -> None:
    """Replay a generated home network under attack."""
    from hivegate.commands.demo import demo

    demo(as_json=json, save=save)


@app.command()
def rebuild(
    network: Network,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write the bundle.")],
    data: Annotated[Path, typer.Option(envvar="HIVEGATE_DATA", metavar="DIR", help="The folder of public data.")],
) -> None:
    """Train a shipped model again."""
    from hivegate.commands.rebuild import rebuild

    rebuild(network, data, output)
