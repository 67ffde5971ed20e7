"""The command that says what to set."""

import typer

commands = typer.Typer()
