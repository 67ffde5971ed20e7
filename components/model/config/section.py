"""What every section of the configuration is made of."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ...core.types.credentials import REFERENCE, reference
from ...core.types.formatting import parse_size


class Section(BaseModel):
    """A field's docstring is its description in the docs.

    A validator raises ValueError with the words that follow the value: `is not a size; write ...`.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, use_attribute_docstrings=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )


def _size(value: Any) -> int:
    return parse_size(str(value))


def _listed(value: Any) -> Any:
    items = [item.strip() for item in value.split(",")] if isinstance(value, str) else value
    if isinstance(items, list) and all(isinstance(item, str) for item in items):
        return list(dict.fromkeys(item.lower() for item in items))
    return items


def _by_name(value: Any) -> Any:
    """From a container's `env`, as people copy it out of a manifest. No message here may repeat a value."""
    if not isinstance(value, list):
        return value
    variables = {}
    for number, entry in enumerate(value, 1):
        match entry:
            case {"name": str(name), "valueFrom": {"secretKeyRef": {"name": secret, "key": key}}} if len(entry) == 2:
                variables[name] = reference(secret, key)
                if not secret or not REFERENCE.fullmatch(variables[name]):
                    raise ValueError(
                        f"has a bad secretKeyRef in entry {number}; give a Secret's name and one of its keys"
                    )
            case {"name": str(name)} if entry.keys() <= {"name", "value"}:
                variables[name] = entry.get("value", "")
            case {"valueFrom": _}:
                raise ValueError(f"has a valueFrom in entry {number} that is no secretKeyRef; use kubernetes.pod_patch")
            case _:
                raise ValueError(f"has a bad entry {number}; write each as {{name: NAME, value: VALUE}}")
    return variables


Size = Annotated[int, BeforeValidator(_size), Field(ge=1, le=1 << 40)]
# For a list of our own words: takes `ring, Tree` as well as `[ring, tree]`.
Words = BeforeValidator(_listed)
Environment = Annotated[
    dict[Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Annotated[str, Field(pattern=r"^[^\x00]*$")]],
    BeforeValidator(_by_name),
]
