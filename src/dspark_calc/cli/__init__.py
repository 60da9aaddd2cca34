"""The dspark-calc command."""

import os
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import cast

from dspark_calc.cli.options import app as app
from dspark_calc.core.errors import InputError
from dspark_calc.render.terminal import printable

REFUSED = 2

# Each module adds its subcommands, in the order that the help lists them.
for _module in ("plans", "trial", "ledger", "data", "reference"):
    import_module(f"{__name__}.{_module}")


def main() -> None:
    if sys.stdout is None:
        sys.exit("Cannot write the answer: the standard output is closed.")
    # A pipe on Windows would otherwise refuse signs such as − and ×.
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    try:
        try:
            app(prog_name="dspark-calc")
        finally:
            sys.stdout.flush()
    except InputError as refusal:
        print(printable(str(refusal)), file=sys.stderr)
        sys.exit(REFUSED)
    except OSError as error:
        # Python would try the same write again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1 if isinstance(error, BrokenPipeError) else f"Cannot write the answer: {error.strerror}.")
