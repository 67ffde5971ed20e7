"""The `nccl-sweep` command."""

import atexit
import gc
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from nccl_sweep.components import __version__
from nccl_sweep.components.core.types.credentials import hide_in_text
from nccl_sweep.components.logs import exit_on_error, start_logging

from . import jobs, judging, kubernetes, records, run, tuning, workflows


class _Commands(TyperGroup):
    def invoke(self, ctx: Any) -> Any:
        """A usage error repeats a stray argument, such as `env.HF_TOKEN=...` without its --set."""
        try:
            return super().invoke(ctx)
        except Exception as error:  # Typer does not export the class of its usage errors
            if isinstance(message := vars(error).get("message"), str):
                vars(error)["message"] = hide_in_text(message, lambda name, value: "...")
            raise


# Tracebacks that show local variables would print tokens.
app = typer.Typer(
    cls=_Commands, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)
for module in (run, kubernetes, workflows, jobs, records, judging, tuning):
    app.add_typer(module.commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"nccl-sweep {__version__}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    verbose: Annotated[bool, typer.Option("--verbose", help="Log what the command does, on standard error.")] = False,
) -> None:
    """Check a GPU cluster, sweep its collectives, and say whether the result is good.

    Exit status: 0 pass or warn, 1 a failing verdict, 2 bad input or usage, 3 could not complete.
    """
    start_logging(verbose)


def main(arguments: Sequence[str] | None = None) -> None:
    gc.set_threshold(50_000)  # imports make many objects and little garbage
    atexit.register(gc.freeze)  # and freeing them at the end takes a quarter of a second
    # --verbose moves to the front, so that it is also accepted after the subcommand.
    words = sorted(sys.argv[1:] if arguments is None else arguments, key=lambda word: word != "--verbose")
    with exit_on_error():
        app(words, prog_name="nccl-sweep")
