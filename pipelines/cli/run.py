"""Running the flow from this process."""

import typer

commands = typer.Typer()
