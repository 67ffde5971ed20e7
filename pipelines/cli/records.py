"""Commands for nccl-tests' output."""

import typer

commands = typer.Typer()
