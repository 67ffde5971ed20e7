"""Arguments that several commands take."""

from typing import Annotated

import typer

ConfigArgument = Annotated[str, typer.Argument(metavar="CONFIG", help="A YAML file, or a preset's name.")]
SetOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override one key, such as sweep.max_bytes=1G. VALUE is YAML."),
]
PrintSecretsOption = Annotated[
    bool, typer.Option("--print-secrets", help="Print only the Secret with the credentials in CONFIG, for kubectl.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")]
