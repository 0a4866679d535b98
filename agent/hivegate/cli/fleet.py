"""The options of the commands that run a fleet and join one."""

import typer

app = typer.Typer()
