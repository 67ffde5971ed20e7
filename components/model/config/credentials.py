"""Taking the credentials out of a configuration, so that the rest can be stored and shown."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from ...core.types.credentials import REFERENCE, SECRET_NAME, carrier, hide_in_text, is_secret, reference, resolved
from . import Config

Place = tuple[str | int, ...]
HideAt = Callable[[Place, str, str], str]  # from a secret's place, name and value to what stands there instead
IsSecret = Callable[[str, str], bool]

_WORD_LISTS = ("mpirun_options", "options", "args")
_SCRIPTS = ("run", "command")
_EXPANSION = re.compile(r"\$\([-\w.]+\)")  # Kubernetes fills this in from another variable, but not inside a Secret


def split_secrets(config: Config, secret_name: str = "") -> tuple[Config, dict[str, str]]:
    """The configuration with references to the Secret of that name, and the values that this Secret must hold."""
    values: dict[str, str] = {}

    def hide(place: Place, name: str, value: str) -> str:
        key = re.sub(r"[^-\w.]", "_", ".".join(map(str, place)), flags=re.ASCII)[-240:]
        key += f".{len(values)}" if key in values else ""
        values[key] = value
        return reference(secret_name, key)

    data = hidden(config.model_dump(mode="json", exclude_unset=True), (), hide)
    return Config.model_validate(data) if values else config, values


def carried(values: Mapping[str, str]) -> dict[str, str]:
    """What `split_secrets` took out under no name, by the variables that carry it to an agent."""
    return {carrier(reference("", key)): value for key, value in values.items()}


def join_secrets(config: Config, values: Mapping[str, str]) -> Config:
    return Config.model_validate(resolved(config.model_dump(mode="json", exclude_unset=True), carried(values)))


def references(config: Config, sections: set[str] | None = None) -> list[re.Match[str]]:
    return list({match[0]: match for match in REFERENCE.finditer(config.model_dump_json(include=sections))}.values())


def holds_variables(place: Place) -> bool:
    """Whether the mapping or list at this place is a set of variables."""
    return place[-1:] == ("env",) or place[:-1] in (("rank_env",), ("tuning", "variants"))


def hidden(data: Any, place: Place, hide: HideAt, secret: IsSecret = is_secret) -> Any:
    """`data` is the part of a configuration that is at `place`. `secret` judges a variable."""
    if isinstance(data, list):
        if holds_variables(place):
            return [_hidden_entry(entry, place, hide, secret) for entry in data]
        has_words = set(place[-1:]) & {*_WORD_LISTS, *_SCRIPTS}
        return [
            _hidden_word(item, str(data[index - 1]) if index else "", (*place, index), hide, secret)
            if has_words and isinstance(item, str)
            else hidden(item, (*place, index), hide, secret)
            for index, item in enumerate(data)
        ]
    if isinstance(data, dict):
        return {key: hidden(item, (*place, key), hide, secret) for key, item in data.items()}
    if holds_variables(place[:-1]):
        return hide(place, str(place[-1]), str(data)) if secret(str(place[-1]), str(data)) else data
    if not isinstance(data, str) or not set(place[-2:]) & {*_WORD_LISTS, *_SCRIPTS}:
        return data
    return hide_in_text(data, partial(hide, place))


def _hidden_word(word: str, before: str, place: Place, hide: HideAt, secret: IsSecret) -> str:
    """No shell splits an argument, so a value runs to its end. But the one after `-c` is a script."""
    name, _, value = word.partition("=")
    if not re.fullmatch(r"-[a-z]*c", before) and not (place[0] == "kubernetes" and _EXPANSION.search(word)):
        follows_name = re.fullmatch(r"--[-\w]+", before) and SECRET_NAME.search(before) and not word.startswith("-")
        if follows_name and is_secret(before, word):
            return hide(place, before, word)
        if re.fullmatch(r"[-\w]+", name) and (secret if place[-2] in _WORD_LISTS else is_secret)(name, value):
            return f"{name}={hide(place, name, value)}"
    return hide_in_text(word, partial(hide, place))


def _hidden_entry(entry: Any, place: Place, hide: HideAt, secret: IsSecret) -> Any:
    """In Kubernetes' list."""
    if not isinstance(entry, dict) or "value" not in entry or _EXPANSION.search(str(entry["value"])):
        return entry
    return entry | {"value": hidden(entry["value"], (*place, str(entry.get("name"))), hide, secret)}
