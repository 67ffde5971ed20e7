"""Commands for Kubeflow and Argo."""

import typer

commands = typer.Typer()
