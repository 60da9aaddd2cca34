"""The ledger subcommand."""

import sys
from typing import Annotated

import typer

import dspark_calc
from dspark_calc.cli.options import AsJson, Hub, Show, app
from dspark_calc.render.jsonable import json_text
from dspark_calc.render.terminal import print_report
from dspark_calc.scenario.ledger import read_claim


@app.command()
def ledger(
    checkpoint: Annotated[str, typer.Argument(metavar="PATH_OR_ID", help="Safetensors, a GGUF, a folder or a hub id.")],
    hub: Hub = "huggingface",
    claimed: Annotated[str, typer.Option(metavar="SIZE", help="A stated size to reconcile, such as 82B.")] = "",
    compare: Annotated[str | None, typer.Option(metavar="PATH_OR_ID", help="A second checkpoint.")] = None,
    show: Show = None,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV instead of tables.")] = False,
) -> None:
    """Account for every tensor of a checkpoint, from its headers alone."""
    from dspark_calc.views.drafter import ledger_csv, ledger_document, ledger_report

    if claimed.strip():
        read_claim(claimed)
    found = dspark_calc.read_checkpoint(checkpoint, hub)
    other = None if compare is None else dspark_calc.read_checkpoint(compare, hub)
    if as_json or as_csv:
        sys.stdout.write(json_text(ledger_document(found, claimed, other)) if as_json else ledger_csv(found, other))
    else:
        print_report(ledger_report(found, claimed, other), show or [])
