"""The options of the commands that train, evaluate and study on tables."""

import typer

app = typer.Typer()
