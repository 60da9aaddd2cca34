"""The one error that a user's input can cause."""

QUOTED_CHARACTERS = 60


class InputError(ValueError):
    """A refused input. The message names the cause; `field` is the SECTION.FIELD at fault, where there is one."""

    def __init__(self, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.field = field

    def __str__(self) -> str:
        return f"{self.field}: {self.message}" if self.field else self.message


def quoted(value: object) -> str:
    """A user's value as a message may show it: on one line, short and free of control characters."""
    text = str(value)
    shown = "".join(character if character.isprintable() else " " for character in text[:QUOTED_CHARACTERS])
    return f"“{shown}…”" if len(text) > QUOTED_CHARACTERS else f"“{shown}”"
