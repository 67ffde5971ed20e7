"""Commands for people's own jobs: their logs and manifests."""

import typer

commands = typer.Typer()
