"""Telling a credential from a setting, and the reference that takes its place in whatever is stored or shown."""

import hashlib
import re
from collections.abc import Callable, Mapping
from typing import Any

# ${secret:NAME/KEY} is a key of a Kubernetes Secret. Without NAME, the run itself carries the value to its workers.
REFERENCE = re.compile(r"\$\{secret:([-a-z0-9.]*)/([-\w.]+)\}", re.ASCII)
CARRIER_PREFIX = "NCCL_SWEEP_VALUE_"

SECRET_NAME = re.compile(
    r"TOKEN(?!IZER)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(?<!P)KEY|AUTH|WEBHOOK|COOKIE|^NCCL_SWEEP_"
    r"|(?:^|[-_])(?:PASS|PAT|DSN|SAS|JWT)(?:$|_)|_PWD$",
    re.IGNORECASE,
)
_PLACE_NAME = re.compile(r"[-_](FILE|PATH|DIR|SOCK)$", re.IGNORECASE)  # says where a secret is
_SWITCH = re.compile(r"\d{0,3}|true|false|yes|no|on|off", re.IGNORECASE)
# A URL's password or signature, and the tokens of Hugging Face, GitHub, GitLab, AWS, NGC, OpenAI and Slack.
_SHAPES = re.compile(
    r"(?<=://)[^\s/:@]{0,200}:[^\s/$][^\s/]{0,500}(?=@)|(?<=[?&]sig=)[^\s&'\"]+|(?<=Signature=)[^\s&'\"]+"
    r"|(?<=://)[-\w]{20,500}(?=@)|(?:(?<=Bearer )|(?<=Authorization: (?:[Tt]oken|Basic) ))[-\w.~+/=]+"
    r"|(?<![-\w/])(?:hf_|gh[pousr]_|github_pat_|AKIA|ASIA)\w{16,}"
    r"|(?<![-\w/])(?:glpat-|nvapi-|sk-|xox[abp]-|eyJ)[-\w.]{20,}"
)
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[A-Za-z0-9+=]{24,}|-----BEGIN .*PRIVATE KEY.*", re.DOTALL)
_ASSIGNMENT = re.compile(
    r"(?<![-\w])(?P<name>[-\w]{1,200}=|--[-\w]{1,200}(?:[ \t]|\\\n){1,200}(?![-\s\\]))(?P<quote>['\"]?)"
    r"(?P<value>(?<=')[^'$][^']*|(?<=\")[^\"$`]+(?=\")|[^\s'\"$`;&|()]+)"
)

Hide = Callable[[str, str], str]  # from a secret's name and value to what stands in its place


def is_secret(name: str, value: str) -> bool:
    """Of a variable, by its name or by the look of its value."""
    if REFERENCE.search(value):
        return False
    return _is_named_secret(name, value) or bool(_SHAPES.search(value) or _RANDOM.fullmatch(value))


def _is_named_secret(name: str, value: str) -> bool:
    return bool(SECRET_NAME.search(name)) and not _PLACE_NAME.search(name) and not _SWITCH.fullmatch(value)


def hide_in_text(text: str, hide: Hide) -> str:
    """For a command line, with its `TOKEN=...` and `--password ...`."""

    def assignment(match: re.Match[str]) -> str:
        name, value = match["name"].rstrip("= \t\\\n"), match["value"]
        hidden = hide(name, value) if _is_named_secret(name, value) else hide_in_text(value, hide)
        return match["name"] + match["quote"] + hidden

    return _ASSIGNMENT.sub(assignment, _SHAPES.sub(lambda match: hide("SECRET", match[0]), text))


def reference(secret_name: str, key: str) -> str:
    return f"${{secret:{secret_name}/{key}}}"


def carrier(a_reference: str) -> str:
    """The variable in which an agent gets the value."""
    return CARRIER_PREFIX + hashlib.sha256(a_reference.encode()).hexdigest()[:12].upper()


def resolved(data: Any, carried: Mapping[str, str]) -> Any:
    """JSON data with each reference replaced by its value, where `carried` has it."""
    if isinstance(data, dict):
        return {key: resolved(item, carried) for key, item in data.items()}
    if isinstance(data, list):
        return [resolved(item, carried) for item in data]
    return (
        REFERENCE.sub(lambda match: carried.get(carrier(match[0]), match[0]), data) if isinstance(data, str) else data
    )
