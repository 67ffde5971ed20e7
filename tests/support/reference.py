"""The parts of the docs that are made from the models."""

import json
import types
import typing

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.record import Record
from tests.conftest import ROOT

MARK = "<!-- The rest of this page is generated from the model. -->\n"


def config_keys(model=Config, prefix=""):
    """Each key, its field, and the section under it if there is one."""
    for name, field in model.model_fields.items():
        section, path = _section(field.annotation)
        yield prefix + name, field, section
        if section:
            yield from config_keys(section, f"{prefix}{name}{path}.")


def _section(annotation):
    if isinstance(annotation, type) and not typing.get_args(annotation) and issubclass(annotation, BaseModel):
        return annotation, ""
    for argument in typing.get_args(annotation):
        section, path = _section(argument)
        if section:
            return section, {list: "[]", dict: "[]"}.get(typing.get_origin(annotation), "") + path
    return None, ""


def _choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    is_container = typing.get_origin(annotation) in (list, typing.Union, types.UnionType, typing.Annotated)
    return [word for inner in typing.get_args(annotation) for word in _choices(inner)] if is_container else []


def _row(key, field, section):
    default = "required" if field.is_required() else to_jsonable_python(field.get_default(call_default_factory=True))
    shown = "" if section or default in (None, [], {}) else f"`{json.dumps(default).replace(chr(34), '')}`"
    choices = _choices(field.annotation)
    words = " ".join((field.description or "").split())
    if len(choices) > 1:
        words += f" From: {', '.join(f'`{choice}`' for choice in choices)}."
    return f"| `{key}` | {shown} | {words.replace('|', chr(92) + '|')} |\n"


def configuration_page():
    tables = {"Top level": ""}
    for key, field, section in config_keys():
        heading = f"`{key.split('.')[0].removesuffix('[]')}`" if "." in key else "Top level"
        tables[heading] = tables.get(heading, "") + _row(key, field, section)
    written = (ROOT / "docs/configuration.md").read_text().partition(MARK)[0]
    head = "| Key | Default | Meaning |\n|---|---|---|\n"
    return written + MARK + "".join(f"\n## {heading}\n\n{head}{rows}" for heading, rows in tables.items())


def record_schema():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Record.model_json_schema()}
    return json.dumps(schema, indent=1) + "\n"


PAGES = {"docs/configuration.md": configuration_page, "docs/record.schema.json": record_schema}
