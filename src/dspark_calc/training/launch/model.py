"""What a launch is made of."""

import shlex
from dataclasses import dataclass

from dspark_calc.core.results import Notice


@dataclass(frozen=True)
class Setting:
    """Something that only the user knows. The commands read it from the environment, and stop while it is blank."""

    name: str
    meaning: str
    value: str = ""
    """A value that is known to suit this target, or a harmless default."""


@dataclass(frozen=True)
class LaunchFile:
    name: str
    purpose: str
    text: str


@dataclass(frozen=True)
class Step:
    title: str
    command: str
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class LaunchPlan:
    repository: str
    commit: str
    """The revision whose own loaders accepted this output."""
    layer_ids: tuple[int, ...]
    """The captured layers, in this trainer's numbering. Empty where they are a blank among the settings."""
    settings: tuple[Setting, ...]
    configs: tuple[LaunchFile, ...]
    steps: tuple[Step, ...]
    notices: tuple[Notice, ...]
    """Where the trainer, as shipped, cannot run the plan or runs it differently."""

    @property
    def files(self) -> tuple[LaunchFile, ...]:
        """All that goes in the root of the trainer's checkout."""
        entries = (f"# {each.meaning}\nexport {each.name}={shlex.quote(each.value)}\n" for each in self.settings)
        return (LaunchFile("settings.sh", "what only you know", "\n".join(entries)), *self.configs)
