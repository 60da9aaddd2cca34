"""The Web Worker's entry: routes a call from the page to its handler and answers in JSON."""

import json
from collections.abc import Generator, Iterator
from importlib import import_module
from types import ModuleType

from dspark_calc.core.errors import InputError
from dspark_calc.core.generators import Finished, advance

_NOT_DONE = ""


def begin(name: str, args_json: str, data: bytes | None = None) -> Iterator[str]:
    """Run the call `GROUP.HANDLER`, one short piece for each `next`. The last piece is its result or refusal."""
    group, _, handler = name.partition(".")
    args = json.loads(args_json) | ({} if data is None else {"data": data})
    try:
        result = _calls_of(group).CALLS[handler](**args)
        while isinstance(result, Generator):
            piece = advance(result)
            if isinstance(piece, Finished):
                result = piece.value
            else:
                yield _NOT_DONE if piece is None else json.dumps({"piece": piece})
    except InputError as refusal:
        yield json.dumps({"refusal": {"message": refusal.message, "field": refusal.field}})
    else:
        yield json.dumps({"result": result})


def _calls_of(group: str) -> ModuleType:
    """Imported with its first call, so that start-up loads only what the first answer needs."""
    return import_module(f"dspark_calc.page.{group}_calls")


def exercise() -> None:
    """Use every view, so that the build can see which modules the page needs."""
    _calls_of("page").exercise()
