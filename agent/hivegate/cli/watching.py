"""The options of the commands that show incidents on a page and block offenders."""

import typer

app = typer.Typer()
