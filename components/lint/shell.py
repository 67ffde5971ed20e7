"""The simple commands that a container's command line runs. It reads shell as far as jobs use it, and runs nothing."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from ..readers.manifest import Field

SHELLS = ("sh", "bash", "dash", "zsh", "ash")
_MAX_DEPTH = 3
# Words that only lead up to the command itself.
_LEADING = {
    "if", "then", "else", "elif", "while", "until", "do", "!", "{", "exec", "time", "nohup", "sudo", "env", "export",
    "tini", "dumb-init", "--",
}  # fmt: skip
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_HERE_DOCUMENT = re.compile(r"(?<!<)<<-?\s*['\"]?([A-Za-z_]\w*)['\"]?")
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*)
      | (?P<joint>&&|\|\||[;&|()\n])
      | (?P<word>(?:'[^']*+'|"(?:\\.|[^"\\])*+"|\\.|\$\((?:[^()]|\([^()]*+\))*+\)|[<>]&|&>|[^\s;&|()'"\\])++)""",
    re.VERBOSE | re.DOTALL,
)

FindScript = Callable[[str], Field | None]


@dataclass(frozen=True)
class Command:
    words: list[str]  # empty for a line that only sets variables
    variables: dict[str, str]  # set in front of it, or exported by it
    after: str  # what joins it to the command before: `;`, `&&`, `||`, `&`, `|` or a new line
    field: Field  # that holds its text

    @property
    def program(self) -> str:
        return PurePosixPath(self.words[0]).name if self.words else ""


def commands_of(container: Field, find_script: FindScript) -> list[Command]:
    """Scripts are followed into the ConfigMaps that hold them."""
    parts = container.get("command").each() + container.get("args").each()
    field = container.get("command") or container.get("args")
    # Kubernetes turns $$ into $ before any shell sees it.
    words = [part.text.replace("$$", "$") for part in parts]
    if not container.get("command") and len(words) == 1:  # for an entry point such as `bash -c`
        return list(_in_script(words[0], field, find_script, 1))
    field = min(container.get("command") or field, container.get("args") or field, key=Field.line)
    return list(_opened(_command(words, "", field), find_script, 0)) if words else []


def _command(words: Sequence[str], after: str, field: Field) -> Command:
    variables = {}
    for index, word in enumerate(words):
        if assignment := _ASSIGNMENT.fullmatch(word):
            variables[assignment[1]] = assignment[2]
        elif PurePosixPath(word).name not in _LEADING:
            return Command(list(words[index:]), variables, after, field)
    return Command([], variables, after, field)


def _opened(command: Command, find_script: FindScript, depth: int) -> Iterator[Command]:
    yield command
    if depth >= _MAX_DEPTH or not command.words:
        return
    in_shell = command.program in (*SHELLS, "source") or command.words[0] == "."
    operands = [word for word in command.words[1:] if not word.startswith("-") and word != "pipefail"]
    if in_shell and operands and any(re.fullmatch(r"-[a-z]*c[a-z]*", word) for word in command.words[1:5]):
        yield from _in_script(operands[0], command.field, find_script, depth + 1)
        return
    name = operands[0] if in_shell and operands else command.words[0]
    if not name.endswith(".py") and (script := find_script(name)):
        yield from _in_script(script.text, script, find_script, depth + 1)


def _in_script(script: str, field: Field, find_script: FindScript, depth: int) -> Iterator[Command]:
    words: list[str] = []
    after = ""
    for token in _TOKEN.finditer(_without_here_documents(script.replace("\\\n", " ")) + "\n"):
        if token["word"]:
            words.append(_unquoted(token["word"]))
        elif token["joint"] and words:
            yield from _opened(_command(words, after, field), find_script, depth)
            words, after = [], token["joint"]


def _unquoted(word: str) -> str:
    try:
        return " ".join(shlex.split(word)) if re.search(r"['\"\\]", word) else word
    except ValueError:  # quotes nest inside $(...), which shlex does not know
        return word


def _without_here_documents(script: str) -> str:
    """What a script writes to a file is not what it runs."""
    kept, end = [], None
    for line in script.split("\n"):
        if end is None:
            kept.append(line)
            end = match[1] if (match := _HERE_DOCUMENT.search(line)) else None
        elif line.strip() == end:
            end = None
    return "\n".join(kept)
