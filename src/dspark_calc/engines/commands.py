"""A command as data. The text that people copy and the arguments that a trial starts come from the same words."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

Line = Sequence[object] | None
"""Words that are shown together. An empty line is left out."""

# Private-use characters are not printable, so no path or name that reaches a command holds them.
_BLANK, _OPERATOR = "\ue000", "\ue001"
PIPE, FROM_FILE, TO_FILE = (_OPERATOR + sign for sign in "|<>")
"""For commands that only people run."""


class Download(NamedTuple):
    model: str
    revision: str
    expected_bytes: int | None


@dataclass(frozen=True)
class Command:
    title: str
    lines: tuple[tuple[str, ...], ...]
    note: str = ""
    env: Mapping[str, str] = field(default_factory=dict)
    download: Download | None = None
    makes: str = ""
    """A path. Once it exists, this step is not needed again."""

    @property
    def argv(self) -> tuple[str, ...]:
        """A blank stands in it as ${NAME}."""
        words = (word.removeprefix(_OPERATOR) for line in self.lines for word in line)
        return tuple(re.sub(f"{_BLANK}(\\w+):[^{_BLANK}]*{_BLANK}", r"${\1}", word) for word in words)

    @property
    def blanks(self) -> dict[str, str]:
        """What only the user knows, by the name of its shell variable."""
        found = (part.partition(":") for line in self.lines for word in line for part in word.split(_BLANK)[1::2])
        return {name: meaning for name, _, meaning in found}

    @property
    def text(self) -> str:
        settings = " ".join(f"{name}={shlex.quote(value)}" for name, value in self.env.items())
        return " \\\n  ".join(filter(None, [settings, *(" ".join(map(_quoted, line)) for line in self.lines)]))


class Script(NamedTuple):
    title: str
    text: str
    note: str


def scripts(commands: Iterable[Command]) -> list[Script]:
    """Steps of one title as one text to paste, which stops at the first that fails. Each blank is explained once."""
    found, explained = [], set[str]()
    for title, group in groupby(commands, lambda each: each.title):
        steps = list(group)
        blanks = {name: meaning for step in steps for name, meaning in step.blanks.items() if name not in explained}
        explained |= blanks.keys()
        asked = ", and ".join(f"{name} to {meaning}" for name, meaning in blanks.items())
        notes = dict.fromkeys(step.note for step in steps)
        found.append(
            Script(
                title,
                " &&\n".join(step.text for step in steps),
                sentences(asked and f"In your shell, first set {asked}.", *notes),
            )
        )
    return found


def command(
    title: str,
    *lines: Line,
    note: str = "",
    env: Mapping[str, str] | None = None,
    download: Download | None = None,
    makes: str = "",
) -> Command:
    return Command(title, tuple(tuple(map(str, line)) for line in lines if line), note, env or {}, download, makes)


def blank(name: str, meaning: str) -> str:
    """A word, or a part of one, that stops a shell and names itself until the variable is set."""
    plain = re.sub(r"[^\w .,/+-]", "", meaning, flags=re.ASCII)
    return f"{_BLANK}{name}:{plain}{_BLANK}"


def sentences(*texts: str | None) -> str:
    return " ".join(filter(None, texts))


def _quoted(word: str) -> str:
    if word.startswith(_OPERATOR):
        return word[1:]
    if word.startswith("~/"):
        return "~/" + _quoted(word[2:])
    parts = (
        '"${' + part.replace(":", ":?", 1) + '}"' if at % 2 else shlex.quote(part)
        for at, part in enumerate(word.split(_BLANK))
        if part
    )
    return "".join(parts) or "''"
