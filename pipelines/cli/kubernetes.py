"""Commands for a cluster's objects."""

import typer

commands = typer.Typer()
