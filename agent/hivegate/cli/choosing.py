"""The options of the commands that choose a model."""

import typer

app = typer.Typer()
