"""The pages of the manual that are made from the code."""

import json
import types
import typing

import typer.main
from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from nccl_sweep.components.core.hardware.counters import GPU_LIMITS, PORT_LIMITS
from nccl_sweep.components.core.types import registry
from nccl_sweep.components.model.config import Config
from nccl_sweep.components.model.config.expect import JUDGEMENTS, machine_table
from nccl_sweep.components.model.record import Record
from nccl_sweep.components.preflight import kernel_log
from nccl_sweep.components.preflight.variables import HARMS
from nccl_sweep.components.report.export.metrics import METRICS
from nccl_sweep.components.runtime.parameters import FIELDS, PIPELINE_PARAMETERS
from nccl_sweep.pipelines.cli.app import app
from tests.support.log_lines import EXAMPLES

MARK = "<!-- Generated: NCCL_SWEEP_REGENERATE=1 make test -->\n"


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
    return f"`{key}`", shown, words


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = (["" if cell is None else str(cell).replace("|", "\\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _page(title, introduction, sections):
    parts = [f"# {title}", introduction, *(f"## {heading}\n\n{text}" for heading, text in sections.items())]
    return MARK + "\n\n".join(parts) + "\n"


def configuration_page():
    rows = {}
    for key, field, section in config_keys():
        heading = f"`{key.split('.')[0].removesuffix('[]')}`" if "." in key else "Top level"
        rows.setdefault(heading, []).append(_row(key, field, section))
    sections = {heading: _table(["Key", "Default", "Meaning"], own) for heading, own in rows.items()}
    sections["Pipeline parameters"] = _table(
        ["Parameter", "Pipelines", "Meaning"],
        [
            (f"`{name}`", ", ".join(p for p, own in PIPELINE_PARAMETERS.items() if name in own) or "all", f.description)
            for name, f in FIELDS.items()
        ],
    )
    return _page(
        "Configuration keys", "Every key is optional. [Configuration](../configuration.md) explains the file.", sections
    )


def _commands(group, prefix=""):
    for name, command in group.commands.items():
        rows = [
            (f"`{', '.join(p.opts) if p.param_type_name == 'option' else p.metavar or p.name.upper()}`", p.help)
            for p in command.params
            if not p.hidden
        ]
        yield (
            f"`{prefix}{name}`",
            "\n\n".join(filter(None, [command.help, rows and _table(["Argument", "Meaning"], rows)])),
        )
        if hasattr(command, "commands"):
            yield from _commands(command, f"{name} ")


def commands_page():
    main = typer.main.get_command(app)
    return _page("Commands", f"{main.help}\n\n`--verbose` logs what any command does.", dict(_commands(main)))


def findings_page():
    def row(code, entry):
        example = f" Example: `{EXAMPLES[code][0]}`" if entry.match else ""
        source = f" Reads: {entry.source}." if entry.source else ""
        return f"`{code}`", entry.severity, entry.scope, entry.cause + source + example, entry.fix

    header = ["Code", "Severity", "Scope", "Cause", "Fix"]
    sections = {
        title: _table(header, [row(*item) for item in registry.table(name).items()])
        for name, title in registry.TABLES.items()
    }
    introduction = (
        "`nccl-sweep explain CODE` prints one entry. The severity is the worst that a code gets by default. `checks` "
        f"changes it for node checks, log signatures, {', '.join(f'`{code}`' for code in JUDGEMENTS)}."
    )
    return _page("Finding codes", introduction, sections)


def metrics_page():
    rows = [(f"`nccl_sweep_{name}`", meaning) for name, meaning in METRICS.items()]
    introduction = "`metrics.prom` and the Pushgateway get these gauges. Each has the label `cluster`."
    return _page("Metrics", f"{introduction}\n\n{_table(['Metric', 'Meaning'], rows)}", {})


def tables_page():
    figures = ("gpus", "gpu_model", "nvlinks", "rdma_ports", "rdma_rate_gbit_per_s")
    machines = [
        (f"`{row.name}`", ", ".join(row.fabrics), *(getattr(row.expected, name) for name in figures))
        for row in machine_table()
    ]
    xids = {
        "Fails, unless the line says non-fatal": kernel_log.HARDWARE_XIDS,
        "Warns, as does any that is not listed": kernel_log.WARNING_XIDS,
        "An application's fault; noted": kernel_log.APPLICATION_XIDS,
        "Ignored": kernel_log.SILENT_XIDS,
    }
    sections = {
        "Machine types": _table(
            ["`machine`", "Fabric", "GPUs", "Model", "NVLinks", "RDMA ports", "Gb/s each"], machines
        ),
        "Xids": _table(["Judgement", "Xid"], [(kind, ", ".join(map(str, sorted(x)))) for kind, x in xids.items()]),
        "Counters": _table(
            ["Counter", "Growth that warns", "Growth that fails"],
            [(f"`{name}`", limit.warn, limit.fail) for name, limit in (PORT_LIMITS | GPU_LIMITS).items()],
        ),
        "Harmful settings": _table(
            ["Variable", "Value", "Fabric", "Status", "Why"],
            [(f"`{h.name}`", h.when, ", ".join(h.fabrics) or "any", h.status, f"It {h.effect}.") for h in HARMS],
        ),
    }
    return _page("Thresholds", "`configs/machines/machines.yaml` has the source of each machine's figures.", sections)


def record_schema():
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema", **Record.model_json_schema()}
    return json.dumps(schema, indent=1) + "\n"


PAGES = {
    "docs/reference/commands.md": commands_page,
    "docs/reference/configuration.md": configuration_page,
    "docs/reference/findings.md": findings_page,
    "docs/reference/metrics.md": metrics_page,
    "docs/reference/tables.md": tables_page,
    "docs/record.schema.json": record_schema,
}
