"""Commands that judge and compare runs."""

import typer

commands = typer.Typer()
