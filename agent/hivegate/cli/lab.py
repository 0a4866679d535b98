"""The options of the commands that train, evaluate and study on tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from hivegate.cli.options import Json
from hivegate.errors import InputError

app = typer.Typer()

Tables = Annotated[
    list[Path],
    typer.Argument(metavar="TABLE...", help="CSV, Zeek or Parquet files, plain or gzip, or folders of them."),
]
Label = Annotated[str | None, typer.Option(metavar="COLUMN", help="The column of classes.  [default: the data set's]")]
Group = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column that names each row's device.  [default: the file]")
]
Keep = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Keep a column that is dropped; repeatable.")]
Drop = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Leave a column out; repeatable.")]
Published = Annotated[
    bool, typer.Option("--as-published", help="Repair nothing, and drop only the columns that the papers drop.")
]
Seed = Annotated[int, typer.Option(min=0, metavar="N", help="Decides the split and the first weights.")]


@contextmanager
def laboratory() -> Iterator[None]:
    """Around the imports and the work of a command that needs the extra `lab`."""
    from hivegate_trainer.errors import DataError

    try:
        yield
    except DataError as error:
        raise InputError(str(error)) from None
    except ModuleNotFoundError as error:
        raise InputError(
            f"this needs {error.name}, from the extra `lab`; install it with `pip install '.[lab]'`"
        ) from None


@app.command()
def study(
    name: Annotated[str, typer.Argument(metavar="NAME|FILE", help="zero-day, fed-plus, dga, trees, dahlia, or YAML.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="The folder in or below which the data lie.")],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="For the results; resumes from it.")],
    changes: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None,
    jobs: Annotated[int | None, typer.Option(min=1, metavar="N", help="Processes.  [default: one a core]")] = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to run on instead.")] = None,
    as_json: Json = False,
) -> None:
    """Run a study, and write its results and report."""
    with laboratory():
        from hivegate.commands.study import study

        study(name, data, output, changes=changes or (), jobs=jobs or -1, cluster=cluster, as_json=as_json)
