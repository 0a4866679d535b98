"""The `hivegate` command: its options, and the one place where errors become a line and an exit status.

Each command imports its work only when it runs, so that `--help` is instant.
"""

import gc
import logging
import os
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from hivegate.errors import InputError
from hivegate_models.errors import ModelError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


class View(StrEnum):
    netflow = "netflow"
    features = "features"


class Network(StrEnum):
    flow = "flow"
    names = "names"


class Runtime(StrEnum):
    onnx = "onnx"
    tflite = "tflite"


Captures = Annotated[
    list[str], typer.Argument(metavar="CAPTURE...", help="pcap or pcapng files, plain or gzip; - is standard input.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, a line a record.")]
BrokerUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Also publish to mqtt://[USER:PASSWORD@]HOST[:PORT] or mqtts://...")
]
Model = Annotated[Path | None, typer.Option(metavar="DIR", help="A model bundle to use instead of the shipped one.")]
RuntimeName = Annotated[Runtime, typer.Option(help="What runs the models; tflite needs the extra of that name.")]
Gateway = Annotated[
    str | None, typer.Option(metavar="NAME", help="This gateway's name in alerts and topics.  [default: the host name]")
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print("hivegate", version("hivegate"))
        raise typer.Exit


@app.callback()
def hivegate(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Intrusion detection for the gateway of a home, shop or plant."""


@app.command()
def replay(
    captures: Captures,
    json: Json = False,
    broker: BrokerUrl = None,
    model: Model = None,
    runtime: RuntimeName = Runtime.onnx,
    gateway: Gateway = None,
) -> None:
    """Find attacks in captures, read as one stream."""
    from hivegate.commands.replay import replay

    replay(captures, as_json=json, broker=broker, model=model, runtime=runtime, gateway=gateway)


@app.command()
def run(
    interface: Annotated[
        list[str] | None, typer.Option("--interface", "-i", metavar="NAME", help="Watch this one; may be repeated.")
    ] = None,
    json: Json = False,
    broker: BrokerUrl = None,
    model: Model = None,
    runtime: RuntimeName = Runtime.onnx,
    gateway: Gateway = None,
) -> None:
    """Watch live traffic until stopped."""
    from hivegate.capture.interfaces import candidates

    if not interface:
        raise InputError(f"no interface to watch; name the LAN side with -i, from {candidates()}")
    from hivegate.commands.run import run

    run(interface, as_json=json, broker=broker, model=model, runtime=runtime, gateway=gateway)


@app.command()
def flows(
    captures: Captures,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .csv, .csv.gz or .parquet; - is standard output.")
    ] = Path("-"),
    label: Annotated[str | None, typer.Option(metavar="CLASS", help="Add the columns Label and Attack.")] = None,
    view: Annotated[View, typer.Option(help="A row a flow, or the rows that the model sees.")] = View.netflow,
) -> None:
    """Export the flows of captures as a table."""
    from hivegate.commands.flows import flows

    flows(captures, output, label=label, view=view)


@app.command()
def names(
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="Names, URLs, CSV or a hosts file; - is standard input.")
    ],
    json: Json = False,
    model: Model = None,
    runtime: RuntimeName = Runtime.onnx,
) -> None:
    """Score domain names: benign, dga or dns_tunnel."""
    from hivegate.commands.names import names

    names(file, as_json=json, model=model, runtime=runtime)


@app.command()
def demo(
    json: Json = False,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Also keep the traffic as a pcap file.")] = None,
) -> None:
    """Generate ten minutes of a home network under attack, and replay it."""
    from hivegate.commands.demo import demo

    demo(as_json=json, save=save)


@app.command()
def rebuild(
    network: Network,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write the bundle.")],
    data: Annotated[Path, typer.Option(envvar="HIVEGATE_DATA", metavar="DIR", help="The folder of public data.")],
) -> None:
    """Train a shipped model again from generated traffic and public data."""
    from hivegate.commands.rebuild import rebuild

    rebuild(network, data, output)


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(message)s")
    logging.getLogger("hivegate").setLevel(logging.INFO)
    # Start-up makes many objects that all stay. Collecting among them would cost a tenth of a short run.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and the networks are small.
    try:
        app(prog_name="hivegate")
    except (InputError, ModelError) as error:
        sys.exit(f"hivegate: {error}")
    finally:
        gc.freeze()
