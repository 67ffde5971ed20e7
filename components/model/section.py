"""What every section of the configuration is made of."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from ..core.sizes import parse_size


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


Size = Annotated[int, BeforeValidator(_size), Field(ge=1, le=1 << 40)]
# For a list of our own words: takes `ring, Tree` as well as `[ring, tree]`.
Words = BeforeValidator(_listed)
Environment = dict[
    Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")], Annotated[str, Field(pattern=r"^[^\x00]*$")]
]
